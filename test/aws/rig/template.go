package rig

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// Template is template.yaml after AWS's translator, by logical id.
type Template map[string]Resource

// Resource is one resource, with every reference resolved.
type Resource struct {
	Type, Name, Arn string
	DeletionPolicy  string
	Properties      json.RawMessage
}

// Function is the part of a Lambda function's properties that the rig uses.
type Function struct {
	Role             string
	Timeout          int
	MemorySize       int
	Architectures    []string
	EphemeralStorage struct{ Size int }
	Environment      struct{ Variables map[string]string }
	LoggingConfig    struct{ LogGroup string }
}

// Machine is the same for a state machine.
type Machine struct {
	RoleArn                 string
	DefinitionString        string
	DefinitionSubstitutions map[string]string
}

// The types of resource that run code.
const (
	FunctionType = "AWS::Lambda::Function"
	MachineType  = "AWS::StepFunctions::StateMachine"
)

// Expand reads the template of the checkout at root.
func Expand(ctx context.Context, root string, parameters map[string]string) (Template, error) {
	if parameters == nil {
		parameters = map[string]string{}
	}
	encoded, err := json.Marshal(parameters)
	if err != nil {
		return nil, err
	}
	out, err := python(ctx, root, "sam", "expand.py", filepath.Join(root, "template.yaml"), string(encoded)).Output()
	if err != nil {
		return nil, fmt.Errorf("expand template.yaml (`make test-aws` installs the tools): %w", err)
	}
	var t Template
	err = json.Unmarshal(out, &t)
	return t, err
}

// Tool returns the path of something that mk/aws.mk installs or builds.
func Tool(root string, path ...string) string {
	return filepath.Join(root, ".cache", "aws", filepath.Join(path...))
}

// python runs one of this folder's scripts, with no way to a real account.
func python(ctx context.Context, root, environment, script string, args ...string) *exec.Cmd {
	args = append([]string{filepath.Join(root, "test", "aws", "rig", script)}, args...)
	cmd := exec.CommandContext(ctx, Tool(root, environment, "bin", "python"), args...)
	cmd.Env = []string{
		"AWS_EC2_METADATA_DISABLED=true", "AWS_ACCESS_KEY_ID=none", "AWS_SECRET_ACCESS_KEY=none",
		"AWS_DEFAULT_REGION=" + Region, "AWS_ENDPOINT_URL=http://127.0.0.1:9",
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
	cmd.Stderr = os.Stderr
	return cmd
}

// OfType returns the logical ids of that type, in order.
func (t Template) OfType(kind string) []string {
	var ids []string
	for id, r := range t {
		if r.Type == kind {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// Properties decodes a resource's properties. It panics if they do not fit.
func Properties[T any](t Template, id string) T {
	var properties T
	if err := json.Unmarshal(t[id].Properties, &properties); err != nil {
		panic(fmt.Sprintf("the properties of %s: %v", id, err))
	}
	return properties
}

// byArn returns a logical id, or "".
func (t Template) byArn(arn string) string {
	for id, r := range t {
		if r.Arn == arn {
			return id
		}
	}
	return ""
}
