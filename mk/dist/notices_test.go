package main

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestNoticesCoverEveryLinkedModule(t *testing.T) {
	t.Chdir("../..")
	read(t, "go.mod") // so that a change to it runs this test again
	linked, err := exec.Command("go", "list", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}}{{end}}{{end}}", "./cmd/cordon", "./functions/...").Output()
	if err != nil || !strings.Contains(string(linked), "wazero") {
		t.Fatalf("go list: %v\n%s", err, linked)
	}
	n := parseNotices(read(t, noticesFile))
	for module := range strings.FieldsSeq(string(linked)) {
		if _, err := n.licenceOf(module); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := n.licenceOf("github.com/awsome/unlisted"); err == nil {
		t.Error("a module that is not listed was given a licence")
	}
}

func TestNoticesHaveTheGuestsPinnedVersions(t *testing.T) {
	t.Chdir("../..")
	markdown, sources := read(t, noticesFile), read(t, "sandbox/guests/sources.txt")
	versions := map[string]string{}
	for _, guest := range parseNotices(markdown).guests {
		versions[guest.Name] = guest.Version
	}
	for _, name := range []string{"CPython", "SQLite", "zlib", "tzdata", "wasi-libc", "compiler-rt"} {
		if versions[name] == "" || !strings.Contains(sources, versions[name]) {
			t.Errorf("the notices give %s as %q, which is not the pinned version", name, versions[name])
		}
	}
	for _, link := range regexp.MustCompile(`licenses/[\w-]+\.txt`).FindAllString(markdown, -1) {
		read(t, link)
	}
}
