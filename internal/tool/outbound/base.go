package outbound

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/cordon/cordon/internal/core/secret"
)

// unknownOrigin stands for the origin of a secret URL in a dry run that lacks
// the secret. No name under .invalid resolves.
const unknownOrigin = "https://secret.invalid"

// IsSecret reports whether a URL from the agent file holds a secret. Only the
// origin of such a URL is ever shown.
func IsSecret(rawURL string) bool { return len(secret.Names(rawURL)) > 0 }

// SecretOrigin returns the value for tool.Input.SecretOrigin: the origin of a
// URL that holds a secret, and "" for any other URL.
func SecretOrigin(ctx context.Context, vault *secret.Vault, rawURL string) (string, error) {
	if !IsSecret(rawURL) {
		return "", nil
	}
	base, err := realBase(ctx, vault, rawURL)
	return base.origin, err
}

// Shown returns a URL from the agent file as a prepared request shows it.
func Shown(rawURL, secretOrigin string) (string, error) {
	base, err := shownBase(rawURL, secretOrigin)
	return base.String(), err
}

// CheckOrigin refuses to send a request to another origin than it was prepared
// for, as it would be if a secret URL had changed since.
func CheckOrigin(preparedURL, endpoint string) error {
	prepared, err := parseBase(preparedURL)
	if err != nil {
		return err
	}
	actual, err := parseBase(endpoint)
	switch {
	case err != nil:
		return err
	case prepared.origin == actual.origin:
		return nil
	case prepared.origin == unknownOrigin:
		return refuse("origin", "refused a call that was planned without the tool's secret URL, so that nobody saw its host: run the agent again with the secret set")
	default:
		return refuse("origin", "refused a call prepared for %s, since the tool's secret URL now points to %s: make the call again", prepared.origin, actual.origin)
	}
}

func shownBase(rawURL, secretOrigin string) (location, error) {
	if !IsSecret(rawURL) {
		return parseBase(rawURL)
	}
	if secretOrigin == "" {
		secretOrigin = unknownOrigin
		// In https://host/bot${secret:KEY}, the origin is plain to see.
		written, _, _ := strings.Cut(rawURL, "${")
		if scheme := hasScheme.FindString(written); scheme != "" {
			if end := strings.IndexAny(written[len(scheme):], "/?"); end > 0 {
				secretOrigin = written[:len(scheme)+end]
			}
		}
	}
	base, err := parseBase(secretOrigin)
	return location{origin: base.origin}, err
}

// realBase fills in a URL's secrets.
func realBase(ctx context.Context, vault *secret.Vault, rawURL string) (location, error) {
	filled, err := vault.Expand(ctx, rawURL)
	if err != nil {
		return location{}, err
	}
	base, err := parseBase(filled)
	if err != nil && IsSecret(rawURL) {
		return location{}, fmt.Errorf("check the secret %s: %w", strings.Join(secret.Names(rawURL), " and "), err)
	}
	return base, err
}

func parseBase(rawURL string) (location, error) {
	if !hasScheme.MatchString(strings.TrimSpace(rawURL)) {
		return location{}, errors.New("the tool's URL must start with https:// or http://")
	}
	return parse(rawURL)
}
