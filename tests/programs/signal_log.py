"""Prints its pid, then each signal that it gets and who sent it, until SIGUSR2."""

import os
import signal

SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGRTMIN}
signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
signal.alarm(120)  # A test that waits for a lost signal then reads the end of the pipe.
print(os.getpid(), flush=True)
while (got := signal.sigwaitinfo(SIGNALS)).si_signo != signal.SIGUSR2:
    print(got.si_signo, "forwarded" if got.si_pid == os.getppid() else "direct", flush=True)
