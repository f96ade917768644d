// Dist builds the release archives, each with its bill of materials, and their
// checksums. `make dist` runs it from the root of the checkout.
package main

import (
	"crypto/sha256"
	"debug/buildinfo"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const allPlatforms = "linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64"

func main() {
	log.SetFlags(0)
	out := flag.String("out", "dist", "the folder to write")
	platforms := flag.String("platforms", allPlatforms, "OS/ARCH pairs")
	flag.Parse()
	if err := release(*out, strings.Fields(*platforms)); err != nil {
		log.Fatal(err)
	}
}

func release(out string, platforms []string) error {
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var sums strings.Builder
	for _, platform := range platforms {
		log.Printf("building for %s", platform)
		files, err := build(platform)
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		for _, f := range files {
			fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(f.data), f.name)
			if err := os.WriteFile(filepath.Join(out, f.name), f.data, 0o644); err != nil {
				return err
			}
		}
	}
	fmt.Print(sums.String())
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), []byte(sums.String()), 0o644)
}

// build returns one platform's archive and bill of materials.
func build(platform string) ([]file, error) {
	system, arch, _ := strings.Cut(platform, "/")
	program, extension, pack := "cordon", ".tar.gz", packTar
	if system == "windows" {
		program, extension, pack = "cordon.exe", ".zip", packZip
	}
	temp, err := os.MkdirTemp("", "cordon-dist")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(temp)
	path := filepath.Join(temp, program)
	cmd := exec.Command("go", "build", "-trimpath", "-ldflags=-s -w", "-o", path, "./cmd/cordon")
	cmd.Env, cmd.Stderr = append(os.Environ(), "GOOS="+system, "GOARCH="+arch, "CGO_ENABLED=0"), os.Stderr
	if err := cmd.Run(); err != nil {
		return nil, err
	}
	binary, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	info, err := buildinfo.ReadFile(path)
	if err != nil {
		return nil, err
	}
	bill, err := billOfMaterials(info, binary)
	if err != nil {
		return nil, err
	}
	texts, err := licenceFiles(info)
	if err != nil {
		return nil, err
	}
	name := "cordon_" + system + "_" + arch
	archive, err := pack(name, append([]file{{name: program, data: binary, executable: true}, {name: "sbom.cdx.json", data: bill}}, texts...))
	return []file{{name: name + extension, data: archive}, {name: name + ".cdx.json", data: bill}}, err
}
