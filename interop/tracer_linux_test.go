package interop

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// effects are the system calls by which a recorder changes what another process can see.
var effects = map[uint64]string{
	unix.SYS_FLOCK: "flock", unix.SYS_FSYNC: "sync", unix.SYS_FDATASYNC: "sync", unix.SYS_FTRUNCATE: "truncate",
	unix.SYS_WRITE: "write", unix.SYS_WRITEV: "write", unix.SYS_PWRITE64: "write",
}

// startTraced starts cmd, and calls before while a thread of it is stopped ahead of each effect,
// with the call's name and its file. Processes that cmd starts are not traced.
// strace cannot do this for a Go program, since it counts each thread's calls apart.
func startTraced(t *testing.T, cmd *exec.Cmd, before func(call, file string)) (wait func() (exitCode int)) {
	t.Helper()
	cmd.SysProcAttr = &syscall.SysProcAttr{Ptrace: true, Setpgid: true}
	started, ended := make(chan error), make(chan int, 1)
	go func() {
		runtime.LockOSThread() // only the thread that started a process may trace it
		err := cmd.Start()
		if started <- err; err == nil {
			ended <- trace(t, cmd.Process.Pid, before)
		}
	}()
	check(t, <-started)
	return func() int { return <-ended }
}

// trace passes over errors from ptrace, which come when a kill has taken the thread.
func trace(t *testing.T, pid int, before func(call, file string)) (exitCode int) {
	const atSyscall = unix.SIGTRAP | 0x80
	for {
		var status unix.WaitStatus
		thread, err := unix.Wait4(-pid, &status, unix.WALL, nil)
		if err != nil {
			t.Errorf("waiting for the recorder: %v", err)
			return 0
		}
		if !status.Stopped() {
			if thread == pid {
				return status.ExitStatus()
			}
			continue
		}
		var deliver syscall.Signal
		switch signal := status.StopSignal(); signal {
		case atSyscall:
			if call, file := effectAhead(thread); call != "" {
				before(call, file)
			}
		case unix.SIGTRAP, unix.SIGSTOP: // the program or a thread has begun
			_ = unix.PtraceSetOptions(thread, unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_TRACECLONE|unix.PTRACE_O_EXITKILL)
		default:
			deliver = signal
		}
		_ = unix.PtraceSyscall(thread, int(deliver))
	}
}

func effectAhead(thread int) (call, file string) {
	// This is the start of the kernel's struct ptrace_syscall_info.
	var info struct {
		op         uint8
		_          [23]byte
		number, fd uint64
	}
	_, _, _ = unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(thread), unsafe.Sizeof(info), uintptr(unsafe.Pointer(&info)), 0, 0)
	if info.op != unix.PTRACE_SYSCALL_INFO_ENTRY || effects[info.number] == "" {
		return "", ""
	}
	file, _ = os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", thread, info.fd))
	return effects[info.number], file
}
