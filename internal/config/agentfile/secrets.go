package agentfile

import (
	"net/url"
	"regexp"
	"strings"

	"github.com/cordon/cordon/egress"
	"github.com/cordon/cordon/internal/core/agent"
	"github.com/cordon/cordon/internal/core/secret"
)

// No message in this file quotes a value: it may be a credential.

const useSecret = "store it with `cordon secret set NAME`, and write \"${secret:NAME}\" here"

var (
	// placeholder also matches the variables of shells and of other programs.
	placeholder = regexp.MustCompile(`\$\{[^}]*\}?|\{\{|^(Bearer )?\$[A-Z_]{3,}$`)

	credentialHeader = regexp.MustCompile(`(?i)authorization|cookie|(key|token|secret|password)$`)

	// knownCredential matches the live keys of a few services, by the prefixes
	// that they have so that scanners can find them.
	knownCredential = regexp.MustCompile(`\b(sk-ant-[\w-]{40}|sk-proj-[\w-]{40}|[sr]k_live_\w{24}|xox[bpa]-\d{6}[\w-]{20}|gh[pousr]_\w{36}|github_pat_\w{40})|hooks\.slack\.com/services/\w+/\w+/\w{20}`)
)

// checkTemplate checks a value whose secrets are filled in when it is used,
// and reports whether it is more than literal text.
func checkTemplate(at place, value string) bool {
	at.file.templates[at.path] = true
	found := placeholder.FindAllString(value, -1)
	for _, p := range found {
		if names := secret.Names(p); len(names) != 1 || p != "${secret:"+names[0]+"}" {
			at.errorf("only ${secret:NAME} is filled in, where NAME has letters, digits and _: %s", useSecret)
			break
		}
	}
	return found != nil
}

// checkCredential only warns of most literal values, since a mock or a local
// model takes a placeholder.
func checkCredential(at place, value string) {
	if value != "" && !checkTemplate(at, value) && !refuseKnownCredential(at, value) {
		at.warnf("is not a secret, so any key that may read this agent can see it: %s", useSecret)
	}
}

func refuseKnownCredential(at place, value string) bool {
	known := knownCredential.MatchString(value)
	if known {
		at.errorf("holds a live credential, which any key that may read this agent could see: %s", useSecret)
	}
	return known
}

func checkSecretName(at place, name string) {
	if !secret.ValidName(name) {
		at.errorf("must be just a secret's name, such as SIGNING_KEY: up to 64 letters, digits and _, not starting with a digit")
	}
}

// checkStraySecrets refuses a ${secret:NAME} that would be sent as it is written.
func checkStraySecrets(root place, a *agent.Agent) {
	if root.file.errors.count > 0 {
		return // some templates may not have been reached
	}
	typed := map[string]bool{}
	for _, t := range a.Tools {
		for name := range t.Secrets.Hosts {
			typed[name] = true
		}
	}
	root.walk(func(p place) {
		if root.file.templates[p.path] || quotesSecrets.MatchString(p.path) {
			return
		}
		for _, name := range secret.Names(p.node.Text) {
			if !typed[name] || !readByModel.MatchString(p.path) {
				p.errorf("${secret:%s} is not filled in here: secrets work in model.api_key, a tool's URL, headers and auth, webhooks and notifications", name)
			}
		}
	})
}

var (
	// A script or a rule may speak of a reference, and an OpenAPI document is not the author's.
	quotesSecrets = regexp.MustCompile(`^(model\.script|success$|tools\[\d+\]\.(openapi|success$|rules\[\d+\]\.when$))`)

	// The model may be told which reference to type into a browser.
	readByModel = regexp.MustCompile(`^(instructions|tools\[\d+\]\.description|schedules\[\d+\]\.prompt)$`)
)

// checkBaseURL checks a URL that is written out, and has no query.
func checkBaseURL(at place, address *string) {
	*address = strings.TrimSpace(*address)
	if placeholder.MatchString(*address) {
		at.errorf("nothing is filled in here: write the URL out")
	} else if u := checkURL(at, *address); u != nil && (u.RawQuery != "" || u.ForceQuery) {
		at.errorf("must have no query: remove the ? and what follows it")
	}
}

func checkEndpoint(at place, address *string) {
	if checkSecretURL(at, address) {
		refuseKnownCredential(at, *address)
	}
}

// checkSecretURL checks a URL that may be a secret or hold one, and reports
// whether it is a valid one that is written out.
func checkSecretURL(at place, address *string) bool {
	*address = strings.TrimSpace(*address)
	if !need(at, *address, `a URL, or "${secret:NAME}"`) {
		return false
	}
	if !checkTemplate(at, *address) {
		return checkURL(at, *address) != nil
	}
	if !strings.HasPrefix(*address, "${") {
		// A reviewer must see the host, or see that it is a secret.
		written, _, _ := strings.Cut(*address, "${")
		if u, err := url.Parse(written); err == nil && u.Path == "" && u.RawQuery == "" {
			at.errorf("a secret cannot be part of the host: make the whole URL a secret")
		} else {
			checkURL(at, written)
		}
	}
	return false
}

func checkURL(at place, address string) *url.URL {
	u, err := url.Parse(address)
	switch {
	case err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" || strings.ContainsAny(address, " \\"):
		at.errorf("is not a valid URL: write it in full and with no spaces, such as https://api.example.com/v1")
	case u.User != nil:
		at.errorf("must not hold a user name or a password: use auth or headers, with a secret")
	case strings.Contains(address, "#"):
		at.errorf("must have no fragment: remove the # and what follows it")
	case strings.Contains(u.Host, "*"):
		at.errorf("must name one host: a pattern such as *.example.com goes under hosts")
	default:
		if err = egress.ValidateHost(u.Host); err == nil {
			return u
		}
		at.report(err)
	}
	return nil
}
