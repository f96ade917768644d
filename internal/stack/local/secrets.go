package local

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/secret"
)

const (
	secretPrefix  = "CORDON_SECRET_"
	secretsFormat = 1
)

// secrets is a secret.Store on the environment and then a file in the home.
// The file is read each time, so that a running server sees a change at once.
type secrets struct {
	home home
	env  environment
}

type storedSecrets struct {
	Format  int                     `json:"format"`
	Secrets map[string]storedSecret `json:"secrets"`
}

type storedSecret struct {
	Value string `json:"value"`
	Guest bool   `json:"guest,omitempty"`
}

func (s secrets) Get(_ context.Context, name string) (string, error) { return s.get(name, false) }

func (s secrets) GetGuest(_ context.Context, name string) (string, error) { return s.get(name, true) }

func (s secrets) get(name string, guest bool) (string, error) {
	if value := s.env.get(secretPrefix + name); value != "" {
		return value, nil
	}
	stored, err := s.read()
	if err != nil {
		return "", err
	}
	if found, ok := stored[name]; ok && (found.Guest || !guest) {
		return found.Value, nil
	}
	return "", &secret.MissingError{Name: name, Guest: guest}
}

func (s secrets) Put(_ context.Context, name, value string, guest bool) error {
	return s.update(func(stored map[string]storedSecret) error {
		stored[name] = storedSecret{value, guest}
		return nil
	})
}

func (s secrets) Delete(_ context.Context, name string) error {
	return s.update(func(stored map[string]storedSecret) error {
		if _, ok := stored[name]; !ok {
			return &secret.MissingError{Name: name}
		}
		delete(stored, name)
		return nil
	})
}

func (s secrets) List(context.Context) ([]secret.Info, error) {
	all, err := s.read()
	if err != nil {
		return nil, err
	}
	for variable := range s.env {
		if name, ok := strings.CutPrefix(variable, secretPrefix); ok && secret.ValidName(name) {
			all[name] = storedSecret{Guest: true}
		}
	}
	infos := []secret.Info{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		infos = append(infos, secret.Info{Name: name, Guest: all[name].Guest})
	}
	return infos, nil
}

func (s secrets) read() (map[string]storedSecret, error) {
	data, err := s.home.read(secretsFile)
	if err != nil {
		return nil, fmt.Errorf("read secrets: %w", err)
	}
	return s.decode(data)
}

func (s secrets) update(change func(map[string]storedSecret) error) error {
	return s.home.update(secretsFile, func(data []byte) ([]byte, error) {
		stored, err := s.decode(data)
		if err == nil {
			err = change(stored)
		}
		if err != nil {
			return nil, err
		}
		return json.MarshalIndent(storedSecrets{secretsFormat, stored}, "", "  ")
	})
}

func (s secrets) decode(data []byte) (map[string]storedSecret, error) {
	var file storedSecrets
	if data != nil {
		data, err := text.Decode(data)
		if err == nil {
			err = json.Unmarshal(data, &file)
		}
		switch path := s.home.path(secretsFile); {
		case file.Format > secretsFormat:
			return nil, fmt.Errorf("%s has format %d and this release reads up to %d: upgrade cordon", path, file.Format, secretsFormat)
		case err != nil: // which may quote the file
			return nil, fmt.Errorf("%s is damaged: restore it from a backup, or delete it and set the secrets again", path)
		}
	}
	if file.Secrets == nil {
		file.Secrets = map[string]storedSecret{}
	}
	return file.Secrets, nil
}
