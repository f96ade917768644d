package cli

import (
	"context"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is what the go command stamped: a tag, or a commit.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func (a *app) versionCommand() *cobra.Command {
	return a.command("version", "Print the version.", func(context.Context, []string) error {
		platform := runtime.GOOS + "/" + runtime.GOARCH
		return a.result(map[string]string{"version": version(), "go": runtime.Version(), "platform": platform}, func() {
			a.out.print("cordon %s (%s, %s)\n", version(), runtime.Version(), platform)
		})
	})
}
