package cli

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestAnAnswerGivenTwiceIsNotKeptForTheNextApproval(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	check(err)
	defer keyboard.Close()
	check(unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN)
	check(err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	check(err)
	defer terminal.Close()
	defer func(own *os.File) { os.Stdin = own }(os.Stdin)
	os.Stdin = terminal

	a := &app{stdin: bufio.NewReader(terminal)}
	for _, typed := range []string{"y\ny\n", "n\n"} {
		check(a.beginApproval())
		_, err := io.WriteString(keyboard, typed)
		check(err)
		if line, err := a.stdin.ReadString('\n'); err != nil || line != typed[:2] {
			t.Fatalf("typed %q, and the answer was %q: %v", typed, line, err)
		}
	}
}
