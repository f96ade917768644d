// Package statemachine holds Cordon's two state machines and the JSON that
// passes through them. Step Functions and the local runner read the same files.
//
// An execution keeps the definition it began with while the functions are
// redeployed under it, so these payloads only ever gain fields.
package statemachine

import _ "embed"

// Agent is the definition of the turn loop. Its input is a [RunInput].
//
//go:embed agent.asl.json
var Agent string

// Deliver is the definition that retries one webhook. Its input is a [DeliveryInput].
//
//go:embed deliver.asl.json
var Deliver string

// MaxTurns is the cap written into the Agent definition.
const MaxTurns = 32

// MaxSteps is its cap on waits, scripts and continued sends together.
const MaxSteps = 1500

// RunInput starts the Agent machine. The execution is named after the run.
type RunInput struct {
	Run      string `json:"run"`
	MaxTurns int    `json:"max_turns"`
}

// DeliveryInput starts the Deliver machine. The execution is named after the delivery.
type DeliveryInput struct {
	Run      string `json:"run"`
	Delivery string `json:"delivery"`
}

// Task is the payload of every function that the machines invoke.
type Task struct {
	Name     string   `json:"task"`
	Run      string   `json:"run"`
	Turn     int      `json:"turn,omitempty"`
	Call     string   `json:"call,omitempty"`
	Token    string   `json:"token,omitempty"`
	Delivery string   `json:"delivery,omitempty"`
	Failure  *Failure `json:"failure,omitempty"`
}

// Failure is what a Catch adds to the state.
type Failure struct {
	Error string `json:"Error"`
	Cause string `json:"Cause"`
}

// StepLimit is the Error of the Failure with which a run ends at MaxSteps.
const StepLimit = "StepLimit"

// Sent is the result of the send task. It grants nothing: whichever way the
// machine goes, a call is sent only if the store says that it may be.
type Sent struct {
	Next    Next   `json:"next"`
	Call    string `json:"call"`    // for NextCode
	Seconds int    `json:"seconds"` // for NextWait
}

// Next is what follows a send task.
type Next string

// What can follow a send task.
const (
	NextThink  Next = "think"  // the turn's calls have ended
	NextWait   Next = "wait"   // a person must decide
	NextCode   Next = "code"   // a script must run
	NextSend   Next = "send"   // the task ran short of time
	NextFinish Next = "finish" // the run is over
)

// The rest is for executions of the first release's definition, which has a Map of calls.

// Thought is the result of the think task.
type Thought struct {
	// More asks for the calls to be run and for another turn.
	More  bool   `json:"more"`
	Calls []Call `json:"calls"`
}

// Call is one item of the Map.
type Call struct {
	ID    string `json:"id"`
	Route Route  `json:"route"`
}

// Route picks a call's branch of the Map. It grants nothing: the request task
// checks the store for an approval whichever way the call came.
type Route string

// The branches of the Map.
const (
	RouteCode     Route = "code"
	RouteApproval Route = "approval"
	RouteRequest  Route = "request"
)

// TimeLeft is the result of the time_left task.
type TimeLeft struct {
	Seconds int `json:"seconds"`
}
