# shellcheck shell=bash
# What deploy/demo, deploy/test, deploy/pool and .ci/run share: leaving root, and getting what is missing.
#
# Programs are unpacked from Debian's packages into a cache folder, never installed. That needs no root,
# and it starts no system service: an installed Prometheus would listen on every interface.

CHECKOUT=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/htco
UNPRIVILEGED_USER=htco-demo
# The users of a pool that root starts must be able to read its programs, and cannot enter root's home.
((EUID != 0)) || CACHE=${XDG_CACHE_HOME:-/var/cache}/htco
PATH+=:/usr/sbin
TEST_PROGRAMS=(compiler condor-23.9 condor-25.14 redis postgresql prometheus systemd browser)

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

debian_release() {
  local release
  release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release 2>/dev/null)
  [[ $release == bookworm || $release == trixie ]] && echo "$release"
}

# Under root, runs the calling script again as an ordinary user, and exits.
leave_root() {
  ((EUID == 0)) || return 0
  run_unprivileged "$@"
  exit
}

# The same for a script that runs tests. Those in tests/root follow as root, with what the first run installed.
leave_root_for_tests() {
  ((EUID == 0)) || return 0
  local first=0 second=0 no_tests=5
  export ROOT_TESTS_FOLLOW=1
  run_unprivileged "$@" || first=$?
  [[ $first == [01$no_tests] && -x $COPY/.venv/bin/pytest ]] || exit "$first"
  fetch_site_programs
  echo "Running tests/root as root." >&2
  run_as_root_in_copy PATH="/usr/bin:/bin:$SITE_PROGRAMS/bin:$SITE_PROGRAMS/sbin" deploy/test --only-root "$@" || second=$?
  # The arguments may choose tests of one kind only.
  exit $((first == no_tests ? second : first == 0 && second != no_tests ? second : first))
}

# Follows run_unprivileged, since the users of root's pools can read what that has installed.
run_as_root_in_copy() {
  local home
  home=$(getent passwd $UNPRIVILEGED_USER | cut -d: -f6)
  chmod a+rx "$COPY" "$home" "$home/.cache"
  env -i -C "$COPY" PATH=/usr/bin:/bin LANG=C.UTF-8 HOME=/root XDG_CACHE_HOME="$home/.cache" \
    ${POOL_HTCONDOR:+"POOL_HTCONDOR=$POOL_HTCONDOR"} "$@"
}

# Apptainer and MIT Kerberos for tests/root, from conda-forge, whose Apptainer needs no setuid.
fetch_site_programs() {
  local installer
  SITE_PROGRAMS=$CACHE/site
  [[ ! -e $SITE_PROGRAMS/unpacked ]] || return 0
  installer=$(command -v micromamba mamba conda | head -1) || true
  if [[ -z $installer ]]; then
    echo "Without micromamba, mamba or conda, tests/root needs apptainer and krb5kdc in /usr." >&2
    return 0
  fi
  echo "Installing conda-forge's apptainer and krb5 into $SITE_PROGRAMS" >&2
  rm -rf "$SITE_PROGRAMS"
  (umask 022 && "$installer" create --yes --quiet --prefix "$SITE_PROGRAMS" --override-channels \
    --channel conda-forge apptainer krb5 >&2)
  touch "$SITE_PROGRAMS/unpacked"
}

# HTCondor refuses jobs from root. The ordinary user may be able to read neither the checkout nor root's
# Python, so it gets a copy and a clean PATH.
run_unprivileged() {
  if ! /usr/bin/python3 -c 'import ensurepip' 2>/dev/null && debian_release >/dev/null; then
    apt-get -qq update
    DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends python3-venv ca-certificates
  fi
  id $UNPRIVILEGED_USER &>/dev/null ||
    useradd --system --user-group --create-home --home-dir /var/cache/$UNPRIVILEGED_USER $UNPRIVILEGED_USER

  local script name kept=()
  script=$(realpath --relative-to "$CHECKOUT" "$0")
  COPY=$(mktemp -d /tmp/htco-checkout.XXXXXX)
  trap 'rm -rf "$COPY"' EXIT
  trap : INT # Ctrl-C reaches the child too, which needs the copy until it has cleaned up
  tar -C "$CHECKOUT" -c --exclude={'.venv*',__pycache__,'.*_cache',.hypothesis} . | tar -C "$COPY" -x
  chown -R $UNPRIVILEGED_USER: "$COPY"
  for name in $(compgen -e); do
    case $name in
      ROOT_TESTS_FOLLOW) kept+=("$name=1") ;;
      TERM | COLUMNS | NO_COLOR | CI | POOL_HTCONDOR | PIP_* | *_proxy | *_PROXY | SSL_CERT_*) kept+=("$name=${!name}") ;;
    esac
  done
  echo "Running as $UNPRIVILEGED_USER in a temporary copy, since HTCondor refuses root." >&2
  setpriv --reuid $UNPRIVILEGED_USER --regid $UNPRIVILEGED_USER --init-groups \
    env -i -C "$COPY" "${kept[@]}" PATH=/usr/bin:/bin LANG=C.UTF-8 \
    HOME="$(getent passwd $UNPRIVILEGED_USER | cut -d: -f6)" USER=$UNPRIVILEGED_USER \
    LOGNAME=$UNPRIVILEGED_USER "./$script" "$@"
}

# Installs the project and puts it first on PATH. Takes "." or ".[dev]", a folder other than .venv, and pip's options.
need_project() {
  local venv=$CHECKOUT/${2:-.venv} python stamp
  stamp=$venv/installed-$(echo "$1 $CHECKOUT" | cat - "$CHECKOUT/pyproject.toml" | sha256sum | cut -c-16)
  if [[ ! -x $venv/bin/pip ]]; then
    for python in python3 python3.{14,13,12,11} ""; do
      [[ -n $python ]] || die "Python 3.11 or later with venv is missing. On Debian: apt install python3-venv"
      $python -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && break
    done
    $python -m venv "$venv"
  fi
  if [[ ! -e $stamp ]]; then
    echo "Installing htco into $venv" >&2
    (cd "$CHECKOUT" && "$venv/bin/pip" install --quiet --disable-pip-version-check --editable "$1" "${@:3}")
    touch "$stamp"
  fi
  PATH=$venv/bin:$PATH
}

# Puts each named group of programs on PATH: the machine's own if it has them, else Debian's.
need() {
  local group
  for group; do
    case $group in
      condor) need_condor "${POOL_HTCONDOR:-}" ;;
      condor-*) need_condor "${group#condor-}" ;;
      redis) command -v valkey-server >/dev/null || provide redis redis-server redis-server ;;
      prometheus)
        provide prometheus "prometheus promtool prometheus-alertmanager amtool" \
          "prometheus prometheus-alertmanager$([[ $(debian_release) == bookworm ]] || echo " promtool")"
        ;;
      postgresql)
        PATH+=$(printf :%s /usr/lib/postgresql/*/bin)
        provide postgresql "initdb postgres" "postgresql-$([[ $(debian_release) == bookworm ]] && echo 15 || echo 17)"
        ;;
      hosts) provide hosts "bindfs ip" "bindfs iproute2" ;;
      compiler) provide compiler tcc tcc ;;
      systemd) provide systemd systemd-analyze systemd ;;
      browser) provide browser "chromium chromedriver" "chromium chromium-driver fonts-dejavu-core" ;;
    esac
  done
}

# Saves a fresh machine minutes. `need` waits for each group's lock, and tries again if this has failed.
start_fetching_for_tests() {
  need "${TEST_PROGRAMS[@]}" &
}

# Without a version, the machine's own HTCondor will do, whichever it is.
need_condor() {
  local version=${1:-25.14} suite
  hash condor_master condor_q 2>/dev/null &&
    [[ -z $1 || $(CONDOR_CONFIG=/dev/null condor_version) == *"CondorVersion: $1."* ]] && return
  case $version in
    23.9) suite=trixie ;;
    25.14) suite=forky ;;
    *) die "HTCondor $version is not on PATH, and only 23.9 and 25.14 can be fetched." ;;
  esac
  fetch "condor-$version" "condor_master condor_q" "condor/$suite"
}

provide() {
  # shellcheck disable=SC2086
  hash $2 2>/dev/null || fetch "$@"
}

fetch() {
  local group=$1 programs=$2 packages=$3 prefix=$CACHE/$1
  debian_release >/dev/null ||
    die "Install these programs and put them on PATH: $programs. Only on Debian 12 and 13 are they fetched" \
      "for you. HTCondor, Redis and Prometheus are all on conda-forge."
  mkdir -p "$CACHE"
  (
    flock 9
    [[ ! -e $prefix/unpacked ]] || exit 0
    echo "Unpacking Debian's $packages into $prefix" >&2
    rm -rf "$prefix"
    mkdir -p "$prefix"/{bin,root,apt/{lists,archives}/partial}
    case $group in
      condor-*) unpack_condor "$prefix" "${packages#*/}" ;;
      *) unpack "$prefix" "$programs" "$packages" ;;
    esac
    rm -r "$prefix/apt"
    touch "$prefix/unpacked"
  ) 9>"$prefix.lock"
  PATH=$prefix/bin:$prefix/sbin:$PATH
}

# Prints "URI SUITE" for each of the machine's own Debian sources.
debian_sources() {
  # shellcheck disable=SC2016
  apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE) $(COMPONENT)' |
    grep -E " ($(debian_release)|stable|oldstable)(-updates|-security)? main$" |
    grep -E 'debian(-security)?(\.list)?/ ' | cut -d' ' -f1,2 | sort -u -k2 ||
    die "apt has no Debian source to download from."
}

# Downloads packages, and what they need beyond the given dpkg status, with a private apt state.
download() {
  local apt=$1/apt status=$2 sources=$3
  awk '{ print "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]", $0, "main" }' \
    <<<"$sources" >"$apt/sources.list"
  cp "$status" "$apt/status"
  local options=(-qq -o Dir::Etc::sourcelist="$apt/sources.list" -o Dir::Etc::sourceparts=-
    -o Dir::State::lists="$apt/lists" -o Dir::State::status="$apt/status" -o Dir::Cache="$apt"
    -o Dir::State::extended_states="$apt/states" -o Dir::Log="$apt" -o Debug::NoLocking=1
    -o Acquire::Languages=none -o Acquire::Retries=3)
  apt-get "${options[@]}" update
  # A program looks for its own parts beside itself, as Chromium does for chromium-common. So the
  # installed packages that were built with it are fetched too.
  local built_from siblings
  built_from=$(apt-cache "${options[@]:1}" show --no-all-versions "${@:4}" | awk '/^(Package|Source):/ { print $2 }')
  siblings=$(dpkg-query --admindir "$apt" -W -f '${db:Status-Status} ${source:Package} ${Package}\n' |
    awk 'NR == FNR { wanted[$1]; next } $1 == "installed" && $2 in wanted { print $3 }' <(echo "$built_from") -)
  # shellcheck disable=SC2086
  apt-get "${options[@]}" install -y --download-only --reinstall --no-install-recommends "${@:4}" $siblings \
    >/dev/null
}

launcher() {
  printf '#!/bin/sh\nexec %s"$@"\n' "$(printf '%q ' "${@:2}")" >"$1"
  chmod +x "$1"
}

unpack() {
  local prefix=$1 root=$1/root sources deb program libraries path environment
  sources=$(debian_sources)
  # shellcheck disable=SC2086
  download "$prefix" /var/lib/dpkg/status "$sources" $3
  for deb in "$prefix"/apt/archives/*.deb; do dpkg-deb -x "$deb" "$root"; done
  libraries=$(printf %s: "$root"/{usr/,}lib/"$(uname -m)"-linux-gnu{,/pulseaudio,/systemd})
  for program in $2; do
    path=$root/usr/bin/$program
    environment=(LD_LIBRARY_PATH="${libraries%:}")
    # Some of Debian's builds look for their data under absolute paths.
    case $program in
      chromium)
        echo "<fontconfig><dir>$root/usr/share/fonts</dir><cachedir>$prefix/fonts</cachedir></fontconfig>" \
          >"$prefix/fonts.conf"
        environment+=(FONTCONFIG_FILE="$prefix/fonts.conf")
        path=$root/usr/lib/chromium/chromium
        ;;
      prometheus-alertmanager)
        # No option moves its templates, so our copy gets a relative path of the same length.
        LC_ALL=C sed -i 's|/usr/share/prometheus/alertmanager|usr//share/prometheus/alertmanager|g' "$path"
        environment=(-C "$root" "${environment[@]}")
        ;;
      ip) [[ -e $path ]] || path=$root/bin/ip ;;
      initdb | postgres) path=$(echo "$root"/usr/lib/postgresql/*/bin/"$program") ;;
      systemd-analyze)
        environment+=(SYSTEMD_UNIT_PATH="$(printf %s: "$root"/{usr/,}lib/systemd/{system,user})")
        ;;
    esac
    launcher "$prefix/bin/$program" env "${environment[@]}" "$path"
  done
}

# HTCondor comes from another Debian release, so each program starts through that one's loader and libraries.
unpack_condor() {
  local prefix=$1 root=$1/root sources deb libraries loaders folder program
  sources=$(debian_sources)
  download "$prefix" /dev/null "${sources%% *} $2" condor
  for deb in "$prefix"/apt/archives/{condor_,lib,zlib}*.deb; do dpkg-deb -x "$deb" "$root"; done
  libraries=$root/usr/lib/$(uname -m)-linux-gnu
  loaders=("$libraries"/ld-linux*)
  for folder in bin sbin libexec/condor; do
    mkdir -p "$prefix/${folder%/*}"
    for program in "$root/usr/$folder"/{condor_*,curl_plugin}; do
      [[ -f $program ]] || continue
      if [[ $(head -c4 "$program" | tail -c3) == ELF ]]; then
        launcher "$prefix/${folder%/*}/${program##*/}" \
          "${loaders[0]}" --library-path "$libraries:$root/usr/lib" "$program"
      elif [[ $program == *.sh ]]; then
        ln -s "$program" "$prefix/${folder%/*}"
      fi
    done
  done
}
