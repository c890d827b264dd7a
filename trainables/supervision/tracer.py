"""Learning from Linux which files a process and all its descendants use, as `strace` does.

A seccomp filter stops them at the system calls that take a path, and at no other. So it sees any
language and any library, needs no privilege, and costs nothing while a program computes.

It is loaded once for each command, so it imports only what loads at once.
"""

# pathlib would take longer to import than a short command takes to run.
# ruff: noqa: PTH115, PTH116

import ctypes
import marshal
import os
import stat
import struct

# For each call that takes a path: its number on x86-64 and on ARM64, and what its arguments are.
CALLS = [
    (2, None, "path flags"),  # open
    (257, 56, "folder path flags"),  # openat
    (437, 437, "folder path how"),  # openat2
    (85, None, "new"),  # creat
    (59, 221, "path"),  # execve
    (4, None, "asked"),  # stat
    (262, 79, "folder asked"),  # newfstatat
    (332, 291, "folder asked"),  # statx
    (21, None, "asked"),  # access
    (269, 48, "folder asked"),  # faccessat
    (439, 439, "folder asked"),  # faccessat2
    (83, None, "made"),  # mkdir
    (258, 34, "folder made"),  # mkdirat
    (82, None, "old new"),  # rename
    (264, 38, "folder old folder new"),  # renameat
    (316, 276, "folder old folder new"),  # renameat2
    (86, None, "path new"),  # link
    (265, 37, "folder path folder new"),  # linkat
]
ARGUMENTS = [names.split() for *_, names in CALLS]
WAYS = {"path": "read", "asked": "probe", "new": "replace", "made": "made", "old": "move"}
MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
"""Each one's column in `CALLS`, and its number in a seccomp filter."""
IO_URING_SETUP = 425
"""Files can be opened through it with no system call. Programs do without it where it fails."""
DAEMONS_CLIENTS = ("/docker", "/docker-compose", "/srun", "/sbatch", "/ssh")
"""These have their work done by a process that is not their descendant."""

# The names and values of Linux's own headers
PTRACE_CONT, PTRACE_SEIZE, PTRACE_LISTEN, PTRACE_GET_SYSCALL_INFO = 7, 0x4206, 0x4208, 0x420E
PTRACE_O_TRACE_FORK_VFORK_CLONE_SECCOMP, PTRACE_O_EXITKILL = 0x8E, 0x100000
PTRACE_EVENT_SECCOMP, PTRACE_EVENT_STOP, SIGTRAP = 7, 128, 5
PR_SET_NO_NEW_PRIVS, SECCOMP_SET_MODE_FILTER = 38, 1
BPF_LOAD, BPF_JUMP_IF_EQUAL, BPF_JUMP_IF_ANY, BPF_RETURN = 0x20, 0x15, 0x45, 0x06
AT_SYMLINK_NOFOLLOW, AT_EMPTY_PATH = 0x100, 0x1000
SECCOMP_RET_ALLOW, SECCOMP_RET_TRACE, SECCOMP_RET_ENOSYS = 0x7FFF0000, 0x7FF00000, 0x50026
SECCOMP_FILTER_FLAG_SPEC_ALLOW, AT_FDCWD, PATH_MAX = 4, -100, 4096

libc = ctypes.CDLL(None)
libc.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]
libc.prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]


def stop_at_paths() -> bool:
    """Install the filter in this process, which must be traced already. Says whether it could."""
    column, architecture = MACHINES[os.uname().machine]
    program = [
        (BPF_LOAD, 0, 0, 4),
        (BPF_JUMP_IF_EQUAL, 1, 0, architecture),
        (BPF_RETURN, 0, 0, SECCOMP_RET_ALLOW),
        (BPF_LOAD, 0, 0, 0),
        # Most calls of newfstatat are about an open file, or resolve a link, and tell us nothing.
        (BPF_JUMP_IF_EQUAL, 0, 4, (262, 79)[column]),
        (BPF_LOAD, 0, 0, 40),
        (BPF_JUMP_IF_ANY, 0, 1, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH),
        (BPF_RETURN, 0, 0, SECCOMP_RET_ALLOW),
        (BPF_LOAD, 0, 0, 0),
    ]
    answers = {call[column]: SECCOMP_RET_TRACE | index for index, call in enumerate(CALLS)}
    for number, answer in {**answers, IO_URING_SETUP: SECCOMP_RET_ENOSYS}.items():
        if isinstance(number, int):
            program += [(BPF_JUMP_IF_EQUAL, 0, 1, number), (BPF_RETURN, 0, 0, answer)]
    program.append((BPF_RETURN, 0, 0, SECCOMP_RET_ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
    described = ctypes.create_string_buffer(struct.pack("HP", len(program), ctypes.addressof(code)))
    libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    # Without the flag, kernels before 5.16 slow down every process that has a filter.
    seccomp = (317, 277)[column]
    flags = SECCOMP_FILTER_FLAG_SPEC_ALLOW
    return not libc.syscall(seccomp, SECCOMP_SET_MODE_FILTER, flags, described)


class Tracer:
    def __init__(self, journal: str) -> None:
        self._journal = os.open(journal, os.O_WRONLY | os.O_APPEND)
        self._noted: set[tuple[str, str]] = set()
        self._info = ctypes.create_string_buffer(88)

    def attach(self, process: int) -> bool:
        """It fails under another tracer, and where the machine's settings forbid it."""
        options = PTRACE_O_TRACE_FORK_VFORK_CLONE_SECCOMP | PTRACE_O_EXITKILL
        return os.uname().machine in MACHINES and not libc.ptrace(PTRACE_SEIZE, process, 0, options)

    def resume(self, thread: int, status: int) -> None:
        """Act on a stop that `waitpid` has reported, and let the thread go on."""
        event, signal = status >> 16, os.WSTOPSIG(status)
        if event == PTRACE_EVENT_SECCOMP:
            try:
                self._note_call(thread)
            except (PermissionError, ValueError):  # A kernel before 5.3, or a protected process
                self.note("unseen", "")
            except OSError:  # It has been killed, or its call is about to fail.
                pass
        is_paused = event == PTRACE_EVENT_STOP and signal != SIGTRAP  # As by SIGSTOP
        libc.ptrace(PTRACE_LISTEN if is_paused else PTRACE_CONT, thread, 0, 0 if event else signal)

    def note(self, way: str, path: str, target: str = "") -> None:
        if not os.fstat(self._journal).st_size:  # The worker has read it: a new stage begins.
            self._noted.clear()
        if (way, path) in self._noted:
            return
        self._noted.add((way, path))
        before = _signature(path)
        if way == "made":
            way = "probe" if before else "replace"
        elif way in ("change", "update") and not (before and (before[0] or before[1])):
            way = "replace"  # It is absent or empty.
        way = "read" if way == "update" else way
        real = os.path.realpath(path) if before or way == "replace" else path
        os.write(self._journal, marshal.dumps((way, path, target or real, before)))

    def _note_call(self, thread: int) -> None:
        if libc.ptrace(PTRACE_GET_SYSCALL_INFO, thread, len(self._info), self._info) <= 0:
            os.kill(thread, 0)
            raise ValueError
        *values, index = struct.unpack_from("6QI", self._info, 32)
        if os.readlink(f"/proc/{thread}/exe").endswith("/git"):
            return  # Loggers ask it for the project's state, and it then looks at every file.
        names, folder, moved = ARGUMENTS[index], AT_FDCWD, ""
        memory = os.open(f"/proc/{thread}/mem", os.O_RDONLY)
        try:
            for name, value in zip(names, values, strict=False):
                if name == "folder":
                    folder = ctypes.c_int(value).value
                elif name in WAYS and (path := _path_at(value, memory, thread, folder)):
                    way = WAYS[name]
                    if names[-1] in ("flags", "how"):
                        flags = values[len(names) - 1]
                        if names[-1] == "how":
                            flags = struct.unpack("Q", os.pread(memory, 8, flags))[0]
                        way = _way_of_opening(flags)
                    if moved:
                        self.note("move", moved, target=path)
                    if way == "move":
                        moved = path
                    else:
                        self._note_path(way, path, is_run=names == ["path"])
        finally:
            os.close(memory)

    def _note_path(self, way: str, path: str, is_run: bool) -> None:
        if is_run and path.endswith(DAEMONS_CLIENTS) and os.access(path, os.X_OK):
            self.note("unseen", "")
        site, found, inside = path.partition("-packages/")
        if found and site.endswith(("/site", "/dist")):
            if way == "read":  # A library has thousands of files, and is known by its version.
                self.note(way, site + found + inside.partition("/")[0])
        elif not f"{path}/".startswith(("/proc/", "/sys/", "/dev/")):
            self.note(way, path)


def _path_at(address: int, memory: int, thread: int, folder: int) -> str:
    """A path in the thread's memory, made absolute. Links stay, since one may be changed."""
    path = os.fsdecode(os.pread(memory, PATH_MAX, address).partition(b"\0")[0]) if address else ""
    if not path:  # The call is about a file that is open already.
        return ""
    if not path.startswith("/"):
        start = "cwd" if folder == AT_FDCWD else f"fd/{folder}"
        path = f"{os.readlink(f'/proc/{thread}/{start}')}/{path}"
    above, up, rest = path.rpartition("/../")
    return os.path.normpath(f"{os.path.realpath(above + up)}/{rest}" if up else path)


def _way_of_opening(flags: int) -> str:
    if flags & os.O_PATH or flags & os.O_TMPFILE == os.O_TMPFILE:
        return "probe"
    if flags & (os.O_TRUNC | os.O_EXCL):
        return "replace"
    if flags & os.O_ACCMODE == os.O_WRONLY:
        return "change"
    # Whether a file that is open for both was written to shows afterwards, in its signature.
    return "update" if flags & os.O_CREAT else "read"


def _signature(path: str) -> tuple[bool, int, int, int] | None:
    """The fields of `hashing.Signature`."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    is_folder = stat.S_ISDIR(status.st_mode)
    if not (is_folder or stat.S_ISREG(status.st_mode)):
        return None
    return is_folder, status.st_size, status.st_mtime_ns, status.st_ctime_ns
