// Samlocal runs the stack's functions under `sam local`, against the rig's moto.
// `make sam-local` starts it, in the checkout's root. It needs Docker.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/lambda"
	"golang.org/x/sync/errgroup"

	"github.com/cordon/cordon/test/aws/rig"
)

const (
	apiPort    = "3000"
	lambdaPort = "3001"

	// dockerHost is this machine, as a container sees it.
	dockerHost = "host.docker.internal"
	addHost    = "--add-host=" + dockerHost + ":host-gateway"
)

func main() {
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal("sam-local: ", err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	root, err := os.Getwd()
	if err != nil {
		return err
	}
	stack, err := rig.Start(ctx, root, map[string]string{
		"BaseUrl":     "http://127.0.0.1:" + apiPort,
		"UnsafeAllow": os.Getenv("CORDON_UNSAFE_ALLOW"),
		"ModelAllow":  os.Getenv("CORDON_MODEL_ALLOW"),
	})
	if err != nil {
		return err
	}
	defer stack.Close()
	stack.Invoke = invoker(stack)
	if err := serveBridge(stack); err != nil {
		return err
	}

	template := rig.Tool(root, "local.json")
	content, err := stack.LocalTemplate(filepath.Join(root, ".aws-sam", "build"), fmt.Sprintf("http://%s:%d", dockerHost, stack.Port()))
	if err != nil {
		return err
	}
	if err := os.WriteFile(template, content, 0o600); err != nil {
		return err
	}
	key, err := stack.AdminKey(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("export CORDON_URL=http://127.0.0.1:%s CORDON_API_KEY=%s\n", apiPort, key)
	fmt.Printf("sam local invoke FinishFunction --event events/finish.json --template %s %s\n", template, addHost)

	group, groupCtx := errgroup.WithContext(ctx)
	for command, port := range map[string]string{"start-api": apiPort, "start-lambda": lambdaPort} {
		group.Go(func() error {
			return samLocal(groupCtx, root, command, "--template", template, "--port", port, addHost)
		})
	}
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

func samLocal(ctx context.Context, root string, args ...string) error {
	cmd := exec.CommandContext(ctx, rig.Tool(root, "sam", "bin", "python"), append([]string{"-m", "samcli", "local"}, args...)...)
	// SAM lets a variable of the shell replace the template's.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "AWS_") || strings.HasPrefix(variable, "CORDON_")
	})
	cmd.Env = append(cmd.Env, "AWS_EC2_METADATA_DISABLED=true", "SAM_CLI_TELEMETRY=0",
		"AWS_CONFIG_FILE="+os.DevNull, "AWS_SHARED_CREDENTIALS_FILE="+os.DevNull)
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // so that it removes its containers
	cmd.WaitDelay = 15 * time.Second
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("sam local %s: %w; is Docker running?", args[0], err)
	}
	return nil
}

// invoker sends the state machines' tasks to `sam local start-lambda`.
func invoker(stack *rig.Rig) func(context.Context, string, []byte) ([]byte, error) {
	config, endpoint := stack.Operator(), "http://127.0.0.1:"+lambdaPort
	config.BaseEndpoint, config.RetryMaxAttempts = &endpoint, 1
	client := lambda.NewFromConfig(config)
	return func(ctx context.Context, function string, event []byte) ([]byte, error) {
		out, err := client.Invoke(ctx, &lambda.InvokeInput{FunctionName: &function, Payload: event})
		if err != nil {
			return nil, err
		}
		if out.FunctionError != nil {
			return nil, errors.New(string(out.Payload))
		}
		return out.Payload, nil
	}
}

// serveBridge also serves the AWS endpoint on Docker's bridge, if there is one:
// on Linux, a container cannot reach the host's loopback.
func serveBridge(stack *rig.Rig) error {
	bridge, _ := net.InterfaceByName("docker0") // Docker Desktop has none
	if bridge == nil {
		return nil
	}
	addresses, err := bridge.Addrs()
	if err != nil {
		return err
	}
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.To4() != nil {
			listener, err := net.Listen("tcp", net.JoinHostPort(network.IP.String(), strconv.Itoa(stack.Port())))
			if err != nil {
				return err
			}
			server := &http.Server{Handler: stack, ReadHeaderTimeout: time.Minute}
			go func() { log.Print(server.Serve(listener)) }()
		}
	}
	return nil
}
