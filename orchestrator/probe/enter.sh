# Sets up what htco has sent along, and then runs its arguments. The lines above say what that is.
#
#   --job sent|there PROGRAM ...   once for each job: unpack the environment, and place the staged inputs
#   --item PROGRAM ...             for each item of a bundle: activate the environment
#   --command PROGRAM ...          the same after map's start script, and gather what the command writes

_htco_fail() {
  echo "htco: $*" >&2
  exit 1
}

# A job need not have a PATH, and may have exported functions of the same names.
_htco_tool() { PATH=/usr/bin:/bin:$PATH command "$@"; }

_htco_is_in_sandbox() { [[ . -ef ${_CONDOR_SCRATCH_DIR:-} ]]; }

_htco_unpack() {
  local archive said
  [[ ! -e $_HTCO_ENV/.htco-unpacked ]] || return 0 # a job that checkpoints is started again in its sandbox
  _htco_tool rm -rf "$_HTCO_ENV"
  _htco_tool mkdir "$_HTCO_ENV" || exit 1
  for archive in "${_htco_archives[@]}"; do
    [[ ! -e $_HTCO_ARRIVED${archive##*/} ]] || archive=$_HTCO_ARRIVED${archive##*/}
    said=$(_htco_tool tar -xzf "$archive" -C "$_HTCO_ENV" 2>&1) ||
      _htco_fail "The environment cannot be unpacked on $HOSTNAME: ${said%%$'\n'*}"
  done
  if [[ -n $_htco_python ]] && ! said=$("$_HTCO_ENV/bin/python" -I -c 'import os' 2>&1); then
    _htco_fail "The environment's Python, $_htco_python, does not work on $HOSTNAME (${said##*: })." \
      "A conda environment brings its own along, and so does a container image."
  fi
  if [[ -e $_HTCO_ENV/bin/conda-unpack ]]; then
    said=$(PATH=$_HTCO_ENV/bin:$PATH:/usr/bin python3 -I -c 'import runpy, sys
sys.path.append(sys.argv[1]); runpy.run_path(sys.argv.pop() + "/conda-unpack", run_name="__main__")' \
      "$_HTCO_ENV/bin" 2>&1) || _htco_fail "conda-unpack has failed on $HOSTNAME: ${said##*$'\n'}"
  fi
  : >"$_HTCO_ENV/.htco-unpacked"
}

_htco_activate() {
  unset PYTHONHOME VIRTUAL_ENV
  [[ $PATH == "$_HTCO_ENV/bin:"* ]] || PATH=$_HTCO_ENV/bin:$PATH
  export PATH "$_htco_variable=$_HTCO_ENV"
}

_htco_run_activation_scripts() {
  local _htco_script
  for _htco_script in "$_HTCO_ENV"/etc/conda/activate.d/*.sh; do
    # shellcheck disable=SC1090
    [[ ! -e $_htco_script ]] || source "$_htco_script" >/dev/null </dev/null
  done
}

# Common files arrive without their execute bit, and belong to all of a node's jobs.
_htco_place() {
  local at name place
  for at in "${!_htco_staged[@]}"; do
    name=${_htco_names[at]} place=${_htco_places[at]}
    [[ -e $name ]] || _htco_fail "The staged input ${_htco_staged[at]} has not reached $HOSTNAME."
    # A job that writes to this name by mistake must fail, and not spoil the input.
    _htco_tool find "./$name" -type f -writable -exec chmod a-w {} + 2>/dev/null
    [[ $place != */* ]] || _htco_tool mkdir -p -- "${place%/*}"
    [[ -e $place ]] || _htco_tool ln -s -- "$_HTCO_ARRIVED$name" "$place" || exit 1
  done
  for name in "${_htco_programs[@]}"; do
    [[ -x $name ]] || {
      _htco_tool cp -p -- "$name" .htco-program && _htco_tool chmod +x .htco-program &&
        _htco_tool mv -f -- .htco-program "$name"
    } || _htco_fail "The staged program $name cannot be made executable."
  done
}

# Changes $_htco_text wherever a path starts with one of $_htco_from.
_htco_redirect() {
  local at tail
  for at in "${!_htco_from[@]}"; do
    tail=
    while [[ $_htco_text == *"${_htco_from[at]}"* &&
      $_htco_text =~ ^(|.*[^[:alnum:]_./-])"${_htco_from[at]}"(|[^[:alnum:]_.@%+-].*)$ ]]; do
      _htco_text=${BASH_REMATCH[1]} tail=${BASH_REMATCH[2]}$tail
      if [[ $tail == /..* ]]; then tail=${_htco_from[at]}$tail; else tail=${_htco_to[at]}$tail; fi
    done
    _htco_text+=$tail
  done
}

_htco_files() {
  local name left_out=(-path './.*' -type d -o -name __pycache__)
  for name in '.htco*' '.*.ad' .chirp.config '.condor*' '.docker*' '_condor_*'; do left_out+=(-o -path "./$name"); done
  for name in tmp var/tmp; do # HTCondor may have mounted these
    [[ ! $name -ef /$name || -n $_htco_has_tmp ]] || left_out+=(-o -path ./$name)
  done
  _htco_tool find . \( "${left_out[@]}" \) -prune -o \( ! -path './*/*' "${_htco_wanted[@]}" \) \
    -xtype f -printf '%s %T@ %i/%P\0'
}

# HTCondor brings back no new file below the top of a sandbox, so they are linked into one that it is told of.
_htco_run_and_gather() {
  local -A _htco_before=()
  local _htco_line _htco_child _htco_status _htco_signal
  while IFS= read -r -d '' _htco_line; do _htco_before[$_htco_line]=1; done < <(_htco_files)
  (
    trap - INT QUIT
    exec "$@"
  ) <&0 &
  _htco_child=$!
  for _htco_signal in HUP INT QUIT TERM USR1 USR2; do
    # shellcheck disable=SC2064
    trap "kill -$_htco_signal $_htco_child 2>/dev/null; _htco_line=again" $_htco_signal
  done
  _htco_line=again
  while [[ $_htco_line == again ]]; do
    _htco_line=
    wait $_htco_child 2>/dev/null
    _htco_status=$?
  done
  trap - HUP INT QUIT TERM USR1 USR2
  set -o pipefail
  _htco_files | while IFS= read -r -d '' _htco_line; do
    [[ -n ${_htco_before[$_htco_line]} ]] || printf '%s\0' "${_htco_line#*/}"
  done | _htco_tool xargs -0r cp -fLl --parents -t .htco-out -- || _htco_fail "Its outputs cannot be gathered."
  case $_htco_status in 132 | 134 | 135 | 136 | 137 | 139 | 143) # it was probably killed
    ulimit -c 0
    kill -$((_htco_status - 128)) $$
    ;;
  esac
  exit $_htco_status
}

_htco_step=$1
shift
if [[ $_htco_step == --job ]]; then
  # The slashes keep these apart from the variables that name an item's own scratch folder.
  export _HTCO_ARRIVED=$_CONDOR_SCRATCH_DIR/ _HTCO_ENTER=${BASH_SOURCE[0]} _HTCO_ENV=$_CONDOR_SCRATCH_DIR/.htco-env
  [[ $_HTCO_ENTER == /* ]] || _HTCO_ENTER=$PWD/$_HTCO_ENTER
  if _htco_is_in_sandbox; then
    [[ -z $_htco_gathers ]] || _htco_tool mkdir -p .htco-out
    _htco_place
    if [[ $1 == sent ]]; then
      [[ -x ${2##*/} ]] || _htco_tool chmod 755 "./${2##*/}"
      set -- sent "$PWD/${2##*/}" "${@:3}"
    fi
  fi
  shift
  if [[ -n $_htco_prefix ]]; then
    _htco_unpack
    _htco_activate
    _htco_run_activation_scripts
  fi
fi

_htco_from=() _htco_to=() _htco_words=()
[[ -z $_htco_prefix ]] || _htco_from+=("$_htco_prefix") _htco_to+=("$_HTCO_ENV")
if _htco_is_in_sandbox; then
  for _htco_at in "${!_htco_staged[@]}"; do
    _htco_from+=("${_htco_staged[_htco_at]}") _htco_to+=("$_HTCO_ARRIVED${_htco_names[_htco_at]}")
    [[ ${_htco_relative[_htco_at]} != ../* ]] ||
      _htco_from+=("${_htco_relative[_htco_at]}") _htco_to+=("$_HTCO_ARRIVED${_htco_names[_htco_at]}")
  done
  if [[ $_htco_step == --command && -n $_htco_project ]]; then
    _htco_from+=("$_htco_project") _htco_to+=("$PWD")
    export TMPDIR=$PWD/.htco-tmp TMP=$PWD/.htco-tmp TEMP=$PWD/.htco-tmp
    _htco_tool mkdir -p "$TMPDIR"
    for _htco_name in .htco/*.manifest.jsonl; do
      [[ -e $_htco_name ]] || continue
      _htco_old=\"$_htco_in_json _htco_new=\".
      while IFS= read -r _htco_text; do
        _htco_text=${_htco_text//"$_htco_old"\//$_htco_new/}
        _htco_text=${_htco_text//"$_htco_old"\"/$_htco_new\"}
        printf '%s\n' "$_htco_text"
      done <"$_htco_name" >.htco-manifest && _htco_tool mv -f .htco-manifest "$_htco_name"
    done
  fi
fi
for _htco_name in $(compgen -e); do
  _htco_text=${!_htco_name}
  case $_htco_name in _HTCO_* | _CONDOR_* | PWD | TMP* | TEMP) continue ;; esac
  _htco_redirect
  [[ $_htco_text == "${!_htco_name}" ]] || export "$_htco_name=$_htco_text"
done
for _htco_text; do
  _htco_redirect
  _htco_words+=("$_htco_text")
done
[[ -z $_htco_prefix ]] || _htco_activate

if [[ $_htco_step == --command && -n $_htco_gathers ]] && _htco_is_in_sandbox; then
  _htco_tool mkdir -p .htco-out
  _htco_run_and_gather "${_htco_words[@]}"
fi
exec "${_htco_words[@]}"
