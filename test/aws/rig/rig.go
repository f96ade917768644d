// Package rig stands the stack of template.yaml up on loopback, with no AWS
// account. Moto plays Step Functions, DynamoDB, S3, Secrets Manager and
// Scheduler. The rig plays IAM in front of it, from the template's own policies.
//
// `make test-aws` and `make sam-local` differ only in what runs the functions.
package rig

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/cordon/cordon/internal/stack/cloud/secrets"
)

// Where moto, and expand.py, put the stack.
const (
	Region  = "us-east-1"
	Account = "123456789012"
)

// operatorKey may do anything, and its calls are not recorded.
const operatorKey = "operator"

// Rig is a running stack.
type Rig struct {
	Template Template

	// Invoke runs a function, named by its logical id. Set it before the first run.
	Invoke func(ctx context.Context, function string, event []byte) ([]byte, error)

	endpoint  *httptest.Server
	moto      http.Handler
	stopMoto  func() error
	grants    map[string]Grants
	intercept atomic.Pointer[Interceptor]
	dynamo    sync.Mutex

	mu    sync.Mutex
	calls []Call
}

// Start expands the template of the checkout at root, and creates its resources.
func Start(ctx context.Context, root string, parameters map[string]string) (*Rig, error) {
	template, err := Expand(ctx, root, parameters)
	if err != nil {
		return nil, err
	}
	r := &Rig{Template: template, grants: map[string]Grants{}}
	for _, id := range slices.Concat(template.OfType(FunctionType), template.OfType(MachineType)) {
		r.grants[id] = template.Grants(id)
	}
	r.endpoint = httptest.NewUnstartedServer(r)
	if err := r.startMoto(ctx, root); err != nil {
		r.endpoint.Close()
		return nil, fmt.Errorf("start moto (`make test-aws` installs it): %w", err)
	}
	r.endpoint.Start()
	return r, nil
}

func (r *Rig) startMoto(ctx context.Context, root string) error {
	cmd := python(ctx, root, "moto", "serve_moto.py")
	cmd.Env = append(cmd.Env, "MOTO_PORT="+strconv.Itoa(r.Port()))
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	r.stopMoto = func() error {
		_ = stdin.Close() // Wait says what went wrong
		return cmd.Wait()
	}
	_ = json.NewEncoder(stdin).Encode(r.Template) // if it fails, no URL comes
	line, _, _ := bufio.NewReader(stdout).ReadLine()
	target, err := url.ParseRequestURI(string(line))
	if err != nil {
		return fmt.Errorf("it printed no URL: %w", r.stopMoto())
	}
	r.moto = &httputil.ReverseProxy{
		Rewrite:   func(p *httputil.ProxyRequest) { p.SetURL(target) },
		Transport: &http.Transport{DisableKeepAlives: true},
	}
	return nil
}

// Close stops moto and the endpoint.
func (r *Rig) Close() error {
	err := r.stopMoto()
	r.endpoint.CloseClientConnections()
	r.endpoint.Close()
	return err
}

// URL is the AWS endpoint.
func (r *Rig) URL() string { return r.endpoint.URL }

// Port is the endpoint's port.
func (r *Rig) Port() int { return r.endpoint.Listener.Addr().(*net.TCPAddr).Port }

// Operator returns an SDK configuration that may do anything.
func (r *Rig) Operator() aws.Config {
	return aws.Config{
		Region:       Region,
		BaseEndpoint: aws.String(r.URL()),
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: operatorKey, SecretAccessKey: "none"}, nil
		}),
	}
}

// Environment is the variables that the template gives a function, and those
// that point it at the endpoint under its own role.
func (r *Rig) Environment(function, endpoint string) map[string]string {
	environment := map[string]string{
		"AWS_REGION":                Region,
		"AWS_ACCESS_KEY_ID":         function,
		"AWS_SECRET_ACCESS_KEY":     "none",
		"AWS_ENDPOINT_URL":          endpoint,
		"AWS_EC2_METADATA_DISABLED": "true",
	}
	maps.Copy(environment, Properties[Function](r.Template, function).Environment.Variables)
	return environment
}

// Calls returns every call so far, in the order in which they ended.
func (r *Rig) Calls() []Call {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.calls)
}

// An Interceptor may answer an allowed call in the service's place, and says if it did.
type Interceptor func(http.ResponseWriter, Call) bool

// Intercept sets the one Interceptor, until the function that it returns is called.
func (r *Rig) Intercept(i Interceptor) (stop func()) {
	r.intercept.Store(&i)
	return func() { r.intercept.Store(nil) }
}

func quote(s string) []byte {
	quoted, _ := json.Marshal(s) // a string always encodes
	return quoted
}

// AdminKey returns the stack's first API key.
func (r *Rig) AdminKey(ctx context.Context) (string, error) {
	return secrets.New(r.Operator(), "").Generated(ctx, r.Template["AdminKey"].Arn)
}
