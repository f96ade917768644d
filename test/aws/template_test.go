//go:build aws

package aws

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/tool"
	"github.com/cordon/cordon/test/aws/rig"
)

const (
	kmsKey       = "arn:aws:kms:us-east-1:123456789012:key/own"
	browserLayer = "arn:aws:lambda:us-east-1:123456789012:layer:chromium:1"
)

func TestTemplate(t *testing.T) {
	for name, parameters := range map[string]map[string]string{
		"defaults": nil,
		"every option": {
			"RetentionDays": "3653", "KmsKeyArn": kmsKey, "BrowserLayerArn": browserLayer, "SubnetIds": "subnet-1,subnet-2",
			"SecurityGroupIds": "sg-1", "AlarmTopicArn": rig.Arn("sns", "alarms"), "BaseUrl": "https://cordon.example",
		},
	} {
		template, err := rig.Expand(t.Context(), root, parameters)
		check(t, err)
		t.Run(name, func(t *testing.T) {
			t.Run("the code function has only its job", func(t *testing.T) { testCodeRole(t, template, parameters != nil) })
			t.Run("who holds each dangerous right", func(t *testing.T) { testHolders(t, template) })
			t.Run("data is kept and private", func(t *testing.T) { testData(t, template) })
			t.Run("machines", func(t *testing.T) { testMachines(t, template) })
			t.Run("a batch fits the request function", func(t *testing.T) { testRoom(t, template) })
			t.Run("the access log has no link token", func(t *testing.T) { testAccessLog(t, template) })
			if parameters != nil {
				t.Run("the browser has only logs", func(t *testing.T) { testBrowserRole(t, template) })
			}
		})
	}
}

func grantsOf(template rig.Template, function string) (grants []string) {
	for _, grant := range template.Grants(function) {
		grants = append(grants, grant.String())
	}
	return slices.Sorted(slices.Values(grants))
}

func untrustedLogs(template rig.Template) []string {
	return []string{"logs:CreateLogStream " + template["UntrustedLogs"].Arn, "logs:PutLogEvents " + template["UntrustedLogs"].Arn}
}

func testCodeRole(t *testing.T, template rig.Template, ownKey bool) {
	bucket := template["Bucket"].Arn
	want := append(untrustedLogs(template),
		"s3:GetObject "+bucket+"/artifacts/*",
		"s3:GetObject "+bucket+"/compiled/*",
		"s3:GetObject "+bucket+"/jobs/*",
		"s3:PutObject "+bucket+"/results/*",
		"secretsmanager:GetSecretValue "+rig.Arn("secretsmanager", "secret:cordon/cordon/guest/*"))
	if ownKey {
		want = slices.Insert(want, 0, "kms:Decrypt "+kmsKey, "kms:GenerateDataKey "+kmsKey)
	}
	if diff := cmp.Diff(want, grantsOf(template, "CodeFunction")); diff != "" {
		t.Error(diff)
	}
}

func testBrowserRole(t *testing.T, template rig.Template) {
	// Lambda itself needs the EC2 rights in a VPC. They are denied to the function's code.
	got := slices.DeleteFunc(grantsOf(template, "BrowserFunction"), func(g string) bool { return strings.HasPrefix(g, "ec2:") })
	if diff := cmp.Diff(untrustedLogs(template), got); diff != "" {
		t.Error(diff)
	}
	if policy := string(template["VpcPolicy"].Properties); !strings.Contains(policy, `"Effect": "Deny", "Action": "ec2:*"`) {
		t.Errorf("code may use the EC2 rights: %s", policy)
	}
}

func testHolders(t *testing.T, template rig.Template) {
	table, bucket := template["Table"].Arn, template["Bucket"].Arn
	for _, tc := range []struct {
		need rig.Need
		want string
	}{
		{rig.Need{Action: "secretsmanager:GetSecretValue", Resource: template["SigningSeed"].Arn}, "Finish"},
		{rig.Need{Action: "secretsmanager:GetSecretValue", Resource: template["AdminKey"].Arn}, "Api"},
		{rig.Need{Action: "secretsmanager:GetSecretValue", Resource: rig.Arn("secretsmanager", "secret:cordon/cordon/tool/KEY-AbCdEf")}, "Api Deliver Request Schedule Think"},
		{rig.Need{Action: "secretsmanager:GetSecretValue", Resource: rig.Arn("secretsmanager", "secret:cordon/cordon-2/guest/KEY-AbCdEf")}, ""},
		{rig.Need{Action: "s3:PutObject", Resource: bucket + "/compiled/python"}, "Compile"},
		{rig.Need{Action: "s3:PutObject", Resource: bucket + "/agents/a"}, "Api"},
		{rig.Need{Action: "dynamodb:PutItem", Resource: table, Partition: "key/hash"}, "Api"},
		{rig.Need{Action: "dynamodb:PutItem", Resource: table, Partition: "agents"}, "Api"},
		{rig.Need{Action: "dynamodb:PutItem", Resource: table, Partition: "stack"}, "Finish"},
		{rig.Need{Action: "bedrock:InvokeModel", Resource: rig.Arn("bedrock", "inference-profile/us.model")}, "Think"},
	} {
		var holders []string
		for _, function := range template.OfType(rig.FunctionType) {
			if template.Grants(function).Allow(tc.need) {
				holders = append(holders, strings.TrimSuffix(function, "Function"))
			}
		}
		if got := strings.Join(holders, " "); got != tc.want {
			t.Errorf("%s is held by %q, want %q", rig.Grant(tc.need), got, tc.want)
		}
	}
}

func testData(t *testing.T, template rig.Template) {
	for _, id := range []string{"Table", "Bucket", "BucketPolicy", "SigningSeed"} {
		if !strings.HasPrefix(template[id].DeletionPolicy, "Retain") {
			t.Errorf("%s goes with the stack", id)
		}
	}
	for id, want := range map[string]string{
		"Table":        `"PointInTimeRecoveryEnabled": true`,
		"Bucket":       `{"BlockPublicAcls": true, "BlockPublicPolicy": true, "IgnorePublicAcls": true, "RestrictPublicBuckets": true}`,
		"SigningSeed":  `"GenerateSecretString": {"PasswordLength": 64, "ExcludePunctuation": true}`,
		"BucketPolicy": `{"Bool": {"aws:SecureTransport": "false"}}`,
	} {
		if !strings.Contains(string(template[id].Properties), want) {
			t.Errorf("%s lacks %s", id, want)
		}
	}

	retention, err := strconv.Atoi(rig.Properties[rig.Function](template, "ApiFunction").Environment.Variables["CORDON_RETENTION_DAYS"])
	check(t, err)
	type rule struct {
		Prefix           string
		ExpirationInDays int
	}
	got := rig.Properties[struct{ LifecycleConfiguration struct{ Rules []rule } }](template, "Bucket").LifecycleConfiguration.Rules
	want := []rule{{"values/", retention + 1}, {"artifacts/", retention + 1}, {"jobs/", 14}, {"results/", 14}, {"downloads/", 1}, {"uploads/", 1}}
	if !slices.Equal(got, want) {
		t.Errorf("blobs expire by %v, want %v", got, want)
	}
}

func testMachines(t *testing.T, template rig.Template) {
	environment := rig.Properties[rig.Function](template, "ApiFunction").Environment.Variables
	for id, variable := range map[string]string{"AgentMachine": "CORDON_AGENT_MACHINE", "DeliverMachine": "CORDON_DELIVER_MACHINE"} {
		if environment[variable] != template[id].Arn {
			t.Errorf("%s is %s, and the machine is %s", variable, environment[variable], template[id].Arn)
		}
		// Expanding fails on a placeholder that has no substitution.
		machine := rig.Properties[rig.Machine](template, id)
		for function := range maps.Values(machine.DefinitionSubstitutions) {
			if !strings.Contains(machine.DefinitionString, function) {
				t.Errorf("%s never invokes %s", id, function)
			}
		}
	}
}

func testRoom(t *testing.T, template rig.Template) {
	request := rig.Properties[rig.Function](template, "RequestFunction")
	if disk, bodies := request.EphemeralStorage.Size<<20, run.CallsPerReply*tool.MaxResultBytes; disk <= bodies {
		t.Errorf("/tmp has %d MB, and a reply's reads can put %d MB there", disk>>20, bodies>>20)
	}
	for _, function := range []string{"RequestFunction", "BrowserFunction"} {
		if _, deployed := template[function]; !deployed {
			continue
		}
		if limit := time.Duration(rig.Properties[rig.Function](template, function).Timeout) * time.Second; limit < longestTimeout+5*time.Second {
			t.Errorf("%s stops after %s, and a call may take %s", function, limit, longestTimeout)
		}
	}
}

func testAccessLog(t *testing.T, template rig.Template) {
	format := rig.Properties[struct{ AccessLogSettings struct{ Format string } }](template, "ApiApiGatewayDefaultStage").AccessLogSettings.Format
	if format == "" || strings.Contains(strings.ToLower(format), "path") {
		t.Errorf("the format is %q", format)
	}
}

func TestFunctionsFitLambda(t *testing.T) {
	const limit = 250 << 20 // unzipped, with layers
	size := func(folder string) (total int64) {
		check(t, filepath.Walk(folder, func(_ string, info os.FileInfo, err error) error {
			if err == nil {
				total += info.Size()
			}
			return err
		}))
		return total
	}
	functions, err := filepath.Glob(filepath.Join(build, "*Function"))
	if len(functions) == 0 {
		t.Fatal("nothing was built", err)
	}
	for _, folder := range functions {
		total := size(folder)
		if filepath.Base(folder) == "BrowserFunction" {
			total += size(rig.Tool(root, "layer"))
		}
		if total > limit {
			t.Errorf("%s has %d MB", folder, total>>20)
		}
	}
}

// The table of tools imports the sandbox's package for its description, which
// brings in some of wazero's variables. So this looks for what makes a runtime.
func TestEachFunctionLinksOnlyWhatItUses(t *testing.T) {
	want := map[string]string{
		"wazero.NewRuntime":       "Code Compile",
		"chromedp/chromedp.":      "Browser",
		"go-sdk/mcp.":             "Api Request Think",
		"front/console.":          "Api",
		"provider/openai.":        "Think",
		"provider/anthropic.":     "Think",
		"service/bedrockruntime.": "Think",
		"service/dynamodb.":       "Api Approval Deliver Finish Request Schedule Think",
		"service/lambda.":         "Request",
		"service/s3.":             "Api Approval Code Compile Deliver Finish Request Schedule Think",
		"service/scheduler.":      "Api",
		"service/secretsmanager.": "Api Code Deliver Finish Request Schedule Think",
		"service/sfn.":            "Api Approval Finish Schedule Think",
		"modernc.org/sqlite.":     "",
	}
	got := map[string]string{}
	binaries, err := filepath.Glob(filepath.Join(build, "*Function", "bootstrap"))
	check(t, err)
	for _, path := range binaries {
		binary, err := os.ReadFile(path)
		check(t, err)
		for symbol := range want {
			if bytes.Contains(binary, []byte(symbol)) {
				got[symbol] += " " + strings.TrimSuffix(filepath.Base(filepath.Dir(path)), "Function")
			}
		}
	}
	for symbol, functions := range want {
		if got := strings.TrimSpace(got[symbol]); got != functions {
			t.Errorf("%s is linked by %q, want %q", symbol, got, functions)
		}
	}
}
