# shellcheck shell=bash
# Sourced by `producers` and `servers`: installs the Node and PHP clients that the manual's examples
# use. Puts Node on the path, and names the folder of its packages in NODE_PROJECT.

# shellcheck source=tests/rig/install.sh
source "$(dirname "${BASH_SOURCE[0]}")/../rig/install.sh"

node_packages=(@aws-sdk/client-sqs@3.1193.0 pg@8.23.1)

install_node() {
  conda_env "$tools/producers-node" nodejs=22
  mkdir "$NODE_PROJECT"
  npm install --prefix "$NODE_PROJECT" --silent --no-audit --no-fund --ignore-scripts "${node_packages[@]}"
}

# The two checks may start at once, and a second apt-get would fail.
install_laravel() (
  flock 9
  local packages=(php-cli php-laravel-framework php-pgsql php-redis)
  [[ $(dpkg-query --show --showformat '${db:Status-Status}\n' "${packages[@]}" 2>&1 | sort -u) == installed ]] && return
  ((EUID == 0)) || die "Laravel is missing. On Debian: apt-get install ${packages[*]}"
  export DEBIAN_FRONTEND=noninteractive
  { apt-get update -qq && apt-get install -qq --no-install-recommends "${packages[@]}"; } >&2
) 9>"$tools/laravel.lock"

export NODE_PROJECT=$tools/producers-node/project PATH=$tools/producers-node/bin:$PATH
install_once producers-node "22 ${node_packages[*]}" install_node
install_laravel
for file in "$(dirname "${BASH_SOURCE[0]}")"/*.php; do
  php -l "$file" >/dev/null
done
