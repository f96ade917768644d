package secrets

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager/types"

	"github.com/cordon/cordon/internal/core/secret"
)

const (
	maxValueBytes = 65536 // Secrets Manager's limit

	// recoveryDays is the shortest that Secrets Manager allows. Deleting with
	// no recovery is asynchronous, and blocks the name until it is done; a
	// secret that can be recovered can be set again at once.
	recoveryDays = 7
)

type state int

const (
	absent state = iota
	deleted
	live
)

// Put implements [secret.Store].
func (s *Store) Put(ctx context.Context, name, value string, guest bool) error {
	if !secret.ValidName(name) {
		return fmt.Errorf("set secret %q: a name has up to 64 letters, digits and underscores, and starts with no digit", name)
	}
	if value == "" || len(value) > maxValueBytes {
		return fmt.Errorf("set secret %s: its value has %d bytes, and must have 1 to %d", name, len(value), maxValueBytes)
	}
	defer s.forget(name)
	err := s.write(ctx, s.id(name, guest), value)
	if err == nil {
		_, err = s.remove(ctx, s.id(name, !guest))
	}
	if err != nil {
		return fmt.Errorf("set secret %s: %w", name, err)
	}
	return nil
}

func (s *Store) write(ctx context.Context, id, value string) error {
	was, err := s.state(ctx, id)
	if err != nil {
		return err
	}
	switch was {
	case absent:
		in := &secretsmanager.CreateSecretInput{Name: &id, SecretString: &value}
		if s.KMSKey != "" {
			in.KmsKeyId = &s.KMSKey
		}
		if _, err := s.client.CreateSecret(ctx, in); !is[*types.ResourceExistsException](err) {
			return err
		}
	case deleted:
		if _, err := s.client.RestoreSecret(ctx, &secretsmanager.RestoreSecretInput{SecretId: &id}); err != nil {
			return err
		}
	}
	_, err = s.client.PutSecretValue(ctx, &secretsmanager.PutSecretValueInput{SecretId: &id, SecretString: &value})
	if err != nil && was == deleted {
		// Otherwise the value that was removed would be back in use.
		return errors.Join(err, s.scheduleDeletion(context.WithoutCancel(ctx), id))
	}
	return err
}

// Delete implements [secret.Store].
func (s *Store) Delete(ctx context.Context, name string) error {
	var result error = &secret.MissingError{Name: name}
	if !secret.ValidName(name) {
		return result
	}
	defer s.forget(name)
	for _, guest := range []bool{true, false} {
		removed, err := s.remove(ctx, s.id(name, guest))
		if err != nil {
			return fmt.Errorf("remove secret %s: %w", name, err)
		}
		if removed {
			result = nil
		}
	}
	return result
}

func (s *Store) remove(ctx context.Context, id string) (bool, error) {
	if was, err := s.state(ctx, id); err != nil || was != live {
		return false, err
	}
	return true, s.scheduleDeletion(ctx, id)
}

func (s *Store) scheduleDeletion(ctx context.Context, id string) error {
	_, err := s.client.DeleteSecret(ctx, &secretsmanager.DeleteSecretInput{SecretId: &id, RecoveryWindowInDays: aws.Int64(recoveryDays)})
	return err
}

func (s *Store) state(ctx context.Context, id string) (state, error) {
	out, err := s.client.DescribeSecret(ctx, &secretsmanager.DescribeSecretInput{SecretId: &id})
	switch {
	case is[*types.ResourceNotFoundException](err):
		return absent, nil
	case err != nil:
		return absent, err
	case out.DeletedDate != nil:
		return deleted, nil
	}
	return live, nil
}

// List implements [secret.Store]. Secrets Manager may take minutes to list a change.
func (s *Store) List(ctx context.Context) ([]secret.Info, error) {
	pages := secretsmanager.NewListSecretsPaginator(s.client, &secretsmanager.ListSecretsInput{
		Filters:    []types.Filter{{Key: types.FilterNameStringTypeName, Values: []string{s.prefix + "/"}}},
		MaxResults: aws.Int32(100),
	})
	isGuest := map[string]bool{}
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, fmt.Errorf("list secrets: %w", err)
		}
		for _, entry := range page.SecretList {
			for _, guest := range []bool{true, false} {
				name, ours := strings.CutPrefix(aws.ToString(entry.Name), s.id("", guest))
				if ours && secret.ValidName(name) && entry.DeletedDate == nil {
					isGuest[name] = isGuest[name] || guest
				}
			}
		}
	}
	var infos []secret.Info
	for _, name := range slices.Sorted(maps.Keys(isGuest)) {
		infos = append(infos, secret.Info{Name: name, Guest: isGuest[name]})
	}
	return infos, nil
}
