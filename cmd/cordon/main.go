// Cordon runs AI agents inside a boundary that a security team can sign off.
package main

import (
	"os"

	"github.com/cordon/cordon/internal/front/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
