// Package secret keeps credentials out of sight: it names where they are
// stored, fills them in at send time, and scrubs them from what comes back.
package secret

import (
	"context"
	"fmt"
	"regexp"
)

// Source reads secrets.
type Source interface {
	// Get returns a secret, guest or not, or a *MissingError.
	Get(ctx context.Context, name string) (string, error)

	// GetGuest is Get for those secrets that guest code may receive.
	GetGuest(ctx context.Context, name string) (string, error)
}

// Store is a Source that can be changed.
type Store interface {
	Source

	// Put sets a secret, replacing any of that name, guest or not.
	Put(ctx context.Context, name, value string, guest bool) error

	// Delete returns a *MissingError if there is no such secret.
	Delete(ctx context.Context, name string) error

	// List returns every secret, by name.
	List(ctx context.Context) ([]Info, error)
}

// Info describes a secret without its value.
type Info struct {
	Name  string `json:"name"`
	Guest bool   `json:"guest"`
}

// MissingError says that a secret is not set.
type MissingError struct {
	Name  string
	Guest bool
}

func (e *MissingError) Error() string {
	flag := ""
	if e.Guest {
		flag = " --guest"
	}
	return fmt.Sprintf("secret %[1]s is not set: run `cordon secret set %[1]s%[2]s`, or on one machine set CORDON_SECRET_%[1]s", e.Name, flag)
}

const namePattern = `[A-Za-z_][A-Za-z0-9_]{0,63}`

var (
	validName = regexp.MustCompile(`^` + namePattern + `$`)
	reference = regexp.MustCompile(`\$\{secret:(` + namePattern + `)\}`)
)

// ValidName reports whether name may name a secret.
func ValidName(name string) bool { return validName.MatchString(name) }

// Names returns the secrets that the templates refer to as ${secret:NAME}.
func Names(templates ...string) []string {
	var names []string
	for _, t := range templates {
		for _, m := range reference.FindAllStringSubmatch(t, -1) {
			names = append(names, m[1])
		}
	}
	return names
}

// Map is a Source held in memory. Guest code may receive any of its secrets.
type Map map[string]string

// Get implements Source.
func (m Map) Get(_ context.Context, name string) (string, error) {
	if value, ok := m[name]; ok {
		return value, nil
	}
	return "", &MissingError{Name: name}
}

// GetGuest implements Source.
func (m Map) GetGuest(_ context.Context, name string) (string, error) {
	if value, ok := m[name]; ok {
		return value, nil
	}
	return "", &MissingError{Name: name, Guest: true}
}
