//! Files that jobs read and write, and payloads that have no room in a message.

/// Makes a test of each `async fn(Place)` for each kind of place.
macro_rules! in_every_place {
    (@one $name:ident $($place:ident)+) => {
        mod $name {$(
            #[tokio::test(flavor = "multi_thread")]
            async fn $place() {
                super::$name($crate::support::Place::$place().await).await;
            }
        )+}
    };
    ($($name:ident),+ $(,)?) => {$( in_every_place!(@one $name folder aws minio); )+};
}

mod files;
mod payloads;
mod recipes;
mod settings;
mod soak;
