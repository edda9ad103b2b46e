//! The Lua scripts, each made of the files that it needs.
//!
//! They run even on a full server, since only running jobs makes room. New jobs are refused before
//! they get this far. If the server has forgotten a script, the client loads it again.

use std::sync::LazyLock;

use redis::Script;

macro_rules! script {
    ($($file:literal),+) => {
        LazyLock::new(|| {
            Script::new(concat!(
                "#!lua flags=allow-oom\n",
                include_str!("lua/common.lua"),
                $(include_str!(concat!("lua/", $file, ".lua"))),+
            ))
        })
    };
}

pub(super) static QUEUE: LazyLock<Script> = script!("pages", "queue");
pub(super) static BROWSE: LazyLock<Script> = script!("pages", "browse");
pub(super) static RECORDS: LazyLock<Script> = script!("records");
pub(super) static INBOX: LazyLock<Script> = script!("inbox");
pub(super) static LARAVEL: LazyLock<Script> = script!("laravel");
pub(super) static RELEASES: LazyLock<Script> = script!("releases");

/// Does nothing, and is refused by a server that is full.
pub(super) static ROOM: LazyLock<Script> = LazyLock::new(|| Script::new("#!lua\nreturn 1"));

/// A replica refuses it, as it does every script that may write.
pub(super) static FORMAT: LazyLock<Script> = LazyLock::new(|| {
    Script::new(concat!("#!lua flags=allow-oom\n", include_str!("lua/format.lua")))
});
