//go:build darwin || freebsd || netbsd || openbsd

package cli

import "golang.org/x/sys/unix"

func flushInput(fd uintptr) error {
	const readQueue = 1 // FREAD
	return unix.IoctlSetPointerInt(int(fd), unix.TIOCFLUSH, readQueue)
}
