# htco's launcher: one file that is sh, Perl and Python at once.
# Sourced, with its own path in $_htco and the arguments CONFIG PROGRAM [ARGUMENT...].
# CONFIG is PLACE[+SECONDS]:REST, where a job that succeeds within SECONDS need not be measured.
_htco_config=${1#*:} _htco_place=${1%%:*} _htco_program=$2
shift 2

# Find the program as HTCondor would, had it been the job's executable.
_htco_sent=${_CONDOR_SCRATCH_DIR:-/nonexistent}/${_htco_program##*/}
if test -f "$_htco_sent"; then
  test -x "$_htco_sent" || command -p chmod 755 "$_htco_sent" 2>/dev/null
  case $_htco_place in sent*) _htco_program=$_htco_sent ;; esac
fi
case $_htco_program in ./*) _htco_program=$PWD/${_htco_program#./} ;; esac

# The system's Python first: the job's own may sit on slow shared storage.
_htco_pythons="/usr/bin/python3 /usr/libexec/platform-python python3"

# A Perl that has anything to say, for the job's settings perhaps, is passed over.
case $_htco_place in *+*)
  _htco_saved=$(LC_ALL=C /usr/bin/perl -C0 -x "$_htco" save $$ 2>&1 </dev/null) &&
    case $_htco_saved in saved*)
      _HTCO_SAVED=${_htco_saved#saved} LC_ALL=C exec /usr/bin/perl -C0 -x "$_htco" \
        "${_htco_place#*+}" "$_htco_pythons" "$_htco_config" "$_htco_program" "$@"
    esac
esac

# The first call proves that this Python works, and saves what the shell is about to alter.
for _htco_python in $_htco_pythons; do
  if _htco_saved=$("$_htco_python" -IS "$_htco" save $$ 2>/dev/null </dev/null) && test -n "$_htco_saved"; then
    _HTCO_SAVED=$_htco_saved exec "$_htco_python" -IS "$_htco" run "$_htco_config" "$_htco_program" "$@"
  fi
done
exec "$_htco_program" "$@"
