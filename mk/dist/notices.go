package main

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"strings"
)

const noticesFile = "THIRD_PARTY_NOTICES.md"

var licenceName = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice|patents)`)

// notices is the two tables of noticesFile, which is the one list of what is under which licence.
type notices struct {
	guests  []component
	modules map[string]string // from a module's path, or one above it, to its licence
}

func parseNotices(markdown string) notices {
	n := notices{modules: map[string]string{}}
	for line := range strings.Lines(markdown) {
		cells := strings.Split(line, "|")
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		switch {
		case len(cells) == 6 && cells[1] != "Component" && cells[1] != "---":
			n.guests = append(n.guests, library(cells[1], cells[2], cells[3]))
		case len(cells) == 4 && strings.HasPrefix(cells[2], "`"):
			for module := range strings.SplitSeq(cells[2], ",") {
				n.modules[strings.Trim(module, " `")] = cells[1]
			}
		}
	}
	return n
}

func (n notices) licenceOf(module string) (string, error) {
	for above := module; above != "."; above = path.Dir(above) {
		if licence, ok := n.modules[above]; ok {
			return licence, nil
		}
	}
	return "", fmt.Errorf("%s is linked, but not in %s: read its licence, and add it", module, noticesFile)
}

// component is as CycloneDX has it.
type component struct {
	Type     string              `json:"type"`
	Name     string              `json:"name"`
	Version  string              `json:"version,omitempty"`
	PURL     string              `json:"purl,omitempty"`
	Licenses []map[string]string `json:"licenses"`
	Hashes   []map[string]string `json:"hashes,omitempty"`
}

func library(name, version, licence string) component {
	return component{Type: "library", Name: name, Version: version, Licenses: []map[string]string{{"expression": licence}}}
}

func goModule(name, version, licence string) component {
	c := library(name, version, licence)
	c.PURL = "pkg:golang/" + name + "@" + strings.ReplaceAll(version, "+", "%2B")
	return c
}

// billOfMaterials lists what the linker put in a binary, and what is inside the
// interpreters, which no scanner of Go programs would find.
func billOfMaterials(info *debug.BuildInfo, binary []byte) ([]byte, error) {
	markdown, err := os.ReadFile(noticesFile)
	if err != nil {
		return nil, err
	}
	n := parseNotices(string(markdown))
	components := append(n.guests, goModule("stdlib", strings.TrimPrefix(info.GoVersion, "go"), "BSD-3-Clause"))
	for _, module := range info.Deps {
		licence, err := n.licenceOf(module.Path)
		if err != nil {
			return nil, err
		}
		components = append(components, goModule(module.Path, module.Version, licence))
	}
	self := goModule(info.Main.Path, info.Main.Version, "Apache-2.0")
	self.Type, self.Hashes = "application", []map[string]string{{"alg": "SHA-256", "content": fmt.Sprintf("%x", sha256.Sum256(binary))}}
	return json.MarshalIndent(map[string]any{
		"bomFormat": "CycloneDX", "specVersion": "1.6", "version": 1,
		"metadata": map[string]any{"component": self}, "components": components,
	}, "", "  ")
}

// licenceFiles returns the texts that must go wherever the binary does.
func licenceFiles(info *debug.BuildInfo) (files []file, err error) {
	add := func(name, source string) {
		if err == nil {
			var data []byte
			data, err = os.ReadFile(source)
			files = append(files, file{name: name, data: data})
		}
	}
	guests, _ := filepath.Glob("licenses/*.txt")
	for _, name := range append([]string{"LICENSE", noticesFile}, guests...) {
		add(filepath.ToSlash(name), name)
	}

	modules, args := []string{"stdlib"}, []string{"list", "-m", "-f", "{{.Dir}}"}
	for _, module := range info.Deps {
		modules, args = append(modules, module.Path), append(args, module.Path)
	}
	root, rootErr := exec.Command("go", "env", "GOROOT").Output()
	dirs, dirsErr := exec.Command("go", args...).Output()
	if err := errors.Join(rootErr, dirsErr); err != nil {
		return nil, fmt.Errorf("find the modules' folders: %w", err)
	}
	for i, dir := range strings.Split(strings.TrimSpace(string(root)+string(dirs)), "\n") {
		entries, _ := os.ReadDir(dir)
		before := len(files)
		for _, entry := range entries {
			if licenceName.MatchString(entry.Name()) && !entry.IsDir() {
				add("licenses/go/"+modules[i]+"/"+entry.Name(), filepath.Join(dir, entry.Name()))
			}
		}
		if err == nil && len(files) == before {
			err = fmt.Errorf("%s has no licence file in %q", modules[i], dir)
		}
	}
	return files, err
}
