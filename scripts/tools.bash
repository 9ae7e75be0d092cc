# Sourced by the other scripts: tools that Debian lacks go under target/tools, and onto the PATH.

tools=$PWD/target/tools
export PATH=$tools/python/bin:$tools/servers/bin:$tools/node_modules/.bin:$PATH

install_python_tools() {
  [[ -x $tools/python/bin/pip ]] || python3 -m venv "$tools/python"
  "$tools/python/bin/pip" install --quiet --disable-pip-version-check -r tests/servers/requirements.txt
}

install_servers() {
  [[ -x $tools/servers/bin/rabbitmq-server ]] && return
  if ! command -v micromamba >/dev/null; then
    echo "RabbitMQ 4 and Jaeger come from conda-forge. Install micromamba: https://mamba.readthedocs.io" >&2
    return 1
  fi
  micromamba create --yes --quiet --prefix "$tools/servers" --override-channels -c conda-forge rabbitmq-server=4 jaeger
}

install_node_tools() {
  [[ -x $tools/node_modules/.bin/biome ]] || npm install --silent --prefix "$tools" typescript@5 @biomejs/biome@2
}
