"""python supervisor.py JOURNAL PROGRAM [ARGUMENT ...]

Runs a program, and leaves none of its processes behind. It reports how the program ended on its
standard output, as lines of JSON, and the program's own output goes to its standard error. If the
file JOURNAL exists, the files that the program uses are noted in it.

The worker holds its standard input. Anything written there stops the program. So does the end of
that input, which means that the worker has died, and the journal's folder is then removed too.

It starts once for each command, so it imports only what loads at once.
"""

# pathlib would take longer to import than a short command takes to run.
# ruff: noqa: PTH110, PTH120, PTH123, PTH208

import _signal as signal  # `signal` wraps it in enums, which take a fifth of this program's time.
import _thread
import os
import resource
import select
import sys
import time

if __package__:
    from trainables.supervision.tracer import Tracer, libc, stop_at_paths
else:
    from tracer import Tracer, libc, stop_at_paths  # type: ignore[no-redef]

TYPE_CHECKING = False  # `typing` is slow to import.
if TYPE_CHECKING:
    from collections.abc import Callable

GRACE_SECONDS = 5
"""The time between SIGTERM and SIGKILL."""
TOUCH_SECONDS = 3600
"""The store removes a workspace that has not been touched for days."""
PR_SET_CHILD_SUBREAPER = 36
WAIT_FOR_THREADS_TOO = 0x40000000


def main(journal: str, program: "Callable[[], object]") -> None:
    """`program` is called in a new process, and never returns."""
    # Ray kills a worker's children outright, so the work is done a generation further down. This
    # process waits, and so hands a command's CPU time on to the worker.
    if os.fork():
        os.wait()
        return
    os.setsid()
    # So that a process which leaves its group, as torchrun's workers do, can still be found.
    libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    workspace = os.path.dirname(journal)
    tracer = Tracer(journal) if os.path.exists(journal) else None
    process = _start(program, tracer)

    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGTERM, lambda *signal_and_frame: None)
    _thread.start_new_thread(_end_all_when_told, (woken, workspace))
    status = _wait_for_all(process, tracer, wake)

    if _worker_has_died():
        import shutil

        shutil.rmtree(workspace, ignore_errors=True)
        return
    megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6
    print(f'{{"status": {status}, "megabytes": {megabytes:.0f}}}')


def _start(program: "Callable[[], object]", tracer: Tracer | None) -> int:
    told, tell = os.pipe()
    if process := os.fork():
        os.write(tell, bytes([bool(tracer and tracer.attach(process))]))
        return process
    report = os.dup(1)
    try:
        os.setpgid(0, 0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        if tracer and not (os.read(told, 1) == b"\1" and stop_at_paths()):
            tracer.note("unseen", "")
        program()
    except OSError as error:
        os.write(report, b'{"error": %d}\n' % (error.errno or 0))
    os._exit(127)


def _wait_for_all(program: int, tracer: Tracer | None, wake: int) -> int:
    """The program's exit status, once its other processes have ended too."""
    exit_status = -signal.SIGKILL
    while True:
        try:
            process, status = os.waitpid(-1, WAIT_FOR_THREADS_TOO)
        except ChildProcessError:
            return exit_status
        if tracer and os.WIFSTOPPED(status):
            tracer.resume(process, status)
        elif process == program:
            exit_status = os.waitstatus_to_exitcode(status)
            os.write(wake, b"\0")


def _worker_has_died() -> bool:
    """It may have asked to stop just before."""
    while select.select([0], [], [], 0)[0]:
        if not os.read(0, 1):
            return True
    return False


def _end_all_when_told(woken: int, workspace: str) -> None:
    while not select.select([0, woken], [], [], TOUCH_SECONDS)[0]:
        if os.access(workspace, os.W_OK):
            os.utime(workspace)
    kill_at, asked = time.monotonic() + GRACE_SECONDS, set()
    while True:
        time.sleep(0.02)  # Usually nothing is left, and this process ends meanwhile.
        is_late = time.monotonic() > kill_at
        for process in _descendants():
            if is_late or process not in asked:
                asked.add(process)
                _send(process, signal.SIGKILL if is_late else signal.SIGTERM)


def _descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as file:
                parent = int(file.read().rpartition(b")")[2].split()[1])
        except (OSError, IndexError):  # It has ended meanwhile.
            continue
        children.setdefault(parent, []).append(int(name))
    found = [os.getpid()]
    for process in found:
        found += children.get(process, [])
    return found[1:]


def _send(process: int, number: int) -> None:
    try:
        os.kill(process, number)
    except (ProcessLookupError, PermissionError):
        return


def _run_command() -> None:
    for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)
    os.execvp(sys.argv[2], sys.argv[2:])


if __name__ == "__main__":
    main(sys.argv[1], _run_command)
    sys.stdout.flush()
    os._exit(0)  # Python's own shutdown, in both processes, is a good part of the time.
