#!perl
# The job's parent for its first seconds. Python takes twenty times as long to start, which a short job
# would feel. If the job lasts, fails or grows, this process becomes the Python launcher, which adopts it.
# It loads no module, since even POSIX costs more than all the rest.

# System calls by ELF machine: x86-64 and AArch64.
%NUMBERS = (62 => [14, 128, 247, 157, 228, 112, 59], 183 => [135, 137, 95, 167, 113, 157, 221]);
($BLOCK, $UNBLOCK, $SETMASK, $SIGCHLD, $MONOTONIC, $SUBREAPER, $DUMPABLE) = (0, 1, 2, 17, 1, 36, 4);
$ANY_END_UNREAPED = 0x1000005;  # WEXITED | WNOHANG | WNOWAIT
$LARGE_KIB = 102400;
$LONGEST_VARIABLE = 128000;

sub slurp { open(my $file, "<:raw", $_[0]) or exit 1; read($file, my $bytes, $_[1]); $bytes }

($class, $machine) = unpack("x4 C x13 v", slurp($^X, 20));
$class == 2 && $NUMBERS{$machine} or exit 1;
($MASK, $TIMEDWAIT, $WAITID, $PRCTL, $CLOCK, $SETSID, $EXECVE) = @{$NUMBERS{$machine}};

sub now {
  syscall($CLOCK, $MONOTONIC, my $time = "\0" x 16) == 0 or exit 1;
  my ($whole, $nano) = unpack("q q", $time);
  $whole + $nano / 1e9;
}

# Executes its arguments with the environment that sh was started with. Returns only on failure.
sub become {
  my @words = @_;
  my @environment = split /\0/, unpack("u", $ENV{_HTCO_SAVED});
  $SIG{FPE} = "DEFAULT";  # Perl ignores it
  my ($argv, $envp) = (pack("p*", @words, undef), pack("p*", @environment, undef));
  syscall($EXECVE, my $path = "$words[0]", $argv, $envp);
}

# The first call proves that this Perl works, and saves what the shell is about to alter.
if ($ARGV[0] eq "save") {
  now();
  $saved = pack("u", slurp("/proc/$ARGV[1]/environ", $LONGEST_VARIABLE));
  print "saved$saved" if length($saved) < $LONGEST_VARIABLE;
  exit;
}

($seconds, $pythons, $config, @command) = @ARGV;
$all = "\xff" x 8;
syscall($MASK, $BLOCK, $all, $mask = "\0" x 8, 8);
syscall($PRCTL, $SUBREAPER, 1, 0, 0, 0);
$began = now();
$job = pipe(FAILURE, FAILURE_IN) && fork;
if (!$job) {  # the child; or there can be none, and the job runs bare
  syscall($SETSID);
  syscall($MASK, $SETMASK, $mask, 0, 8);
  become(@command);
  ($errno, $reason) = ($! + 0, "$!");
  syswrite(FAILURE_IN, $errno);
  print STDERR "htco: Failed to execute '$command[0]': $reason\n";
  exit 127;
}
close FAILURE_IN;
sysread(FAILURE, $errno, 10);

# Passes signals on, until a child ends or the time is over.
sub attend {
  while ((my $left = $_[0] - now()) > 0) {
    my $number = syscall($TIMEDWAIT, $all, 0, pack("q q", $left, ($left - int $left) * 1e9), 8);
    return if $number == $SIGCHLD;
    kill $number, $job if $number > 0;
  }
}

attend($began + $seconds);
syscall($WAITID, 0, 0, $ended = "\0" x 128, $ANY_END_UNREAPED, $used = "\0" x 144);
($pid, $status) = unpack("x16 l x4 l", $ended);
if ($pid == $job && !$status && unpack("x32 q", $used) < $LARGE_KIB) {
  waitpid($job, 0);  # so that HTCondor learns of its CPU time
  exit 0;
}

for $python (split / /, $pythons) {
  ($python) = grep { -x } map { "$_/$python" } split /:/, $ENV{PATH} if $python !~ m{/};
  $trial = fork // last;
  if (!$trial) {
    open(STDIN, "<", "/dev/null"), open(STDOUT, ">", "/dev/null"), open(STDERR, ">", "/dev/null");
    become($python, "-IS", $0, "adopt");
    exit 1;
  }
  waitpid($trial, 0);
  become($python, "-IS", $0, "adopt", $job, $began, $errno + 0, $config, $command[0]) if !$?;
}

# No Python works, so the job goes on unmeasured.
while (($pid = waitpid(-1, 1)) != $job) { attend(now() + 3600) if $pid <= 0 }
if ($number = $? & 127) {
  syscall($PRCTL, $DUMPABLE, 0, 0, 0, 0);  # our core file would replace the job's
  $SIG{FPE} = "DEFAULT";
  syscall($MASK, $UNBLOCK, pack("Q", 1 << $number - 1), 0, 8);
  kill $number, $$;
  exit 128 + $number;
}
exit $? >> 8;
__END__
