package cloud

import (
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"time"

	"github.com/cordon/cordon/egress"
)

// Table is the name of the stack's DynamoDB table.
func Table() string { return Setting("CORDON_TABLE") }

// Bucket is the name of the stack's S3 bucket.
func Bucket() string { return Setting("CORDON_BUCKET") }

// SecretPrefix starts the name of each secret that an agent may use.
func SecretPrefix() string { return Setting("CORDON_SECRETS") }

// AgentMachine is the ARN of the turn loop.
func AgentMachine() string { return Setting("CORDON_AGENT_MACHINE") }

// DeliverMachine is the ARN of the machine that retries webhooks.
func DeliverMachine() string { return Setting("CORDON_DELIVER_MACHINE") }

// Retention is how long a run is kept.
func Retention() time.Duration {
	return time.Duration(number("CORDON_RETENTION_DAYS")) * 24 * time.Hour
}

func number(name string) int {
	n, err := strconv.ParseUint(Setting(name), 10, 16)
	if err != nil {
		stop(fmt.Errorf("%s: %w", name, err))
	}
	return int(n)
}

// Setting returns an environment variable. Without it, the function stops.
func Setting(name string) string {
	value := os.Getenv(name)
	if value == "" {
		stop(fmt.Errorf("%s is not set: deploy this function with template.yaml", name))
	}
	return value
}

// Network returns the guard with the operator's exceptions from a variable. If
// they cannot be parsed, the function stops.
func Network(name string) egress.Policy {
	exceptions, err := egress.ParseExceptions(os.Getenv(name))
	if err != nil {
		stop(fmt.Errorf("%s: %w", name, err))
	}
	exceptions.Setting = name
	return egress.Policy{UnsafeAllow: exceptions, Pool: new(egress.Pool)}
}

func stop(err error) {
	slog.New(slog.NewJSONHandler(os.Stderr, nil)).Error("cannot start", "error", err)
	os.Exit(1)
}
