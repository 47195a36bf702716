package record

import "syscall"

// diesWithParent stands in for passing on SIGKILL, which is how clients end a server that will not stop.
func diesWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
