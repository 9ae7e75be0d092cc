# Sourced by the other scripts: tools that Debian lacks go under target/tools, and onto the PATH.

tools=$PWD/target/tools
export PATH=$tools/python/bin:$tools/servers/bin:$tools/deny/bin:$tools/node_modules/.bin:$PATH

# These are Debian's, as `scripts/setup` takes them.
lint_packages=(shellcheck:shellcheck npm:npm)
server_packages=(
  ip:iproute2 tcpdump:tcpdump tshark:tshark chromium:chromium haproxy:haproxy java:default-jre-headless man:man-db
  dpkg-shlibdeps:dpkg-dev promtool:prometheus tmux:tmux pgrep:procps
)

install_python_tools() {
  [[ -x $tools/python/bin/pip ]] || python3 -m venv "$tools/python"
  "$tools/python/bin/pip" install --quiet --disable-pip-version-check -r tests/servers/requirements.txt
}

# from_conda_forge FOLDER COMMAND PACKAGE... installs the packages, unless the command is there.
from_conda_forge() {
  [[ -x $tools/$1/bin/$2 ]] && return
  if ! command -v micromamba >/dev/null; then
    echo "${*:3} come from conda-forge. Install micromamba: https://mamba.readthedocs.io" >&2
    return 1
  fi
  micromamba create --yes --quiet --prefix "$tools/$1" --override-channels -c conda-forge "${@:3}"
}

install_servers() {
  scripts/setup "${server_packages[@]}"
  install_python_tools
  from_conda_forge servers rabbitmq-server rabbitmq-server=4 jaeger
}

install_lint_tools() {
  scripts/setup "${lint_packages[@]}"
  install_python_tools
  from_conda_forge deny cargo-deny cargo-deny
  [[ -x $tools/node_modules/.bin/biome ]] || npm install --silent --prefix "$tools" typescript@5 @biomejs/biome@2
}
