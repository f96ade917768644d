// Build measures a cold build of the working tree, and its binary, against a
// release's. Run it with `make bench-build`.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/cordon/cordon/bench/internal/table"
)

var (
	rounds  = flag.Int("rounds", 1, "how many times each side is built")
	release = flag.String("release", "ba3dc05", "the commit to compare with")
	pkg     = flag.String("package", "./cmd/cordon", "the package to build")
)

const (
	timeTarget = 0.6
	sizeTarget = 70e6
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	if *rounds < 1 {
		return errors.New("-rounds must be at least 1")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	exported, err := os.MkdirTemp("", "cordon-release-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(exported)
	if err := command(ctx, ".", "git", "archive", "--output", filepath.Join(exported, "release.tar"), *release).Run(); err != nil {
		return fmt.Errorf("export %s, which a shallow clone may lack: %w", *release, err)
	}
	if err := command(ctx, exported, "tar", "-xf", "release.tar").Run(); err != nil {
		return fmt.Errorf("unpack %s: %w", *release, err)
	}

	var times [2][]time.Duration
	var sizes [2]int64
	for range *rounds {
		for i, tree := range []string{".", exported} {
			guests, err := guestsSize(ctx, tree)
			if err != nil {
				return err
			}
			took, size, err := coldBuild(ctx, tree)
			if err != nil {
				return err
			}
			times[i], sizes[i] = append(times[i], took), size-guests
		}
	}

	fmt.Printf("%s. `go build %s`, against %s. The median of %d interleaved rounds.\n\n", table.Machine(), *pkg, *release, *rounds)
	table.Header("Release")
	ours, theirs := table.Median(times[0]).Seconds(), table.Median(times[1]).Seconds()
	table.Ratio("Processor time of a cold build", fmt.Sprintf("%.0f s", ours), fmt.Sprintf("%.0f s", theirs), ours/theirs, timeTarget)
	table.Row("The binary without its guests", table.Megabytes(sizes[0]), table.Megabytes(sizes[1]), "", table.Megabytes(sizeTarget), sizes[0] <= sizeTarget)
	return nil
}

// guestsSize adds up what the binary embeds from sandbox/guests. Listing that
// also fills the module cache, so that the build does not.
func guestsSize(ctx context.Context, tree string) (size int64, err error) {
	const format = `{{range .EmbedFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}`
	files, err := command(ctx, tree, "go", "list", "-buildvcs=false", "-deps", "-f", format, *pkg).Output()
	if err != nil {
		return 0, fmt.Errorf("list %s in %s: %w", *pkg, tree, err)
	}
	for file := range strings.SplitSeq(string(files), "\n") {
		if strings.Contains(filepath.ToSlash(file), "/sandbox/guests/") {
			info, err := os.Stat(file)
			if err != nil {
				return 0, err
			}
			size += info.Size()
		}
	}
	return size, nil
}

// coldBuild returns the processor time of go and all that it started, and the binary's size.
func coldBuild(ctx context.Context, tree string) (time.Duration, int64, error) {
	dir, err := os.MkdirTemp("", "cordon-build-")
	if err != nil {
		return 0, 0, err
	}
	defer os.RemoveAll(dir)
	binary := filepath.Join(dir, "binary")
	build := command(ctx, tree, "go", "build", "-buildvcs=false", "-o", binary, *pkg)
	build.Env = append(build.Environ(), "GOCACHE="+filepath.Join(dir, "cache"), "GOCACHEPROG=", "GOTMPDIR="+dir)
	if err := build.Run(); err != nil {
		return 0, 0, fmt.Errorf("build %s in %s: %w", *pkg, tree, err)
	}
	info, err := os.Stat(binary)
	if err != nil {
		return 0, 0, err
	}
	return build.ProcessState.UserTime() + build.ProcessState.SystemTime(), info.Size(), nil
}

func command(ctx context.Context, dir, name string, arguments ...string) *exec.Cmd {
	c := exec.CommandContext(ctx, name, arguments...)
	c.Dir, c.Stderr = dir, os.Stderr
	return c
}
