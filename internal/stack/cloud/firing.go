package cloud

import (
	"encoding/json"
	"fmt"
	"time"
)

// Firing is the event that EventBridge Scheduler sends to the schedule function.
type Firing struct {
	Agent    string    `json:"agent"`
	Schedule string    `json:"schedule"`
	Time     time.Time `json:"time"` // the same in every delivery of one firing
}

// FiringTemplate returns a Firing in which Scheduler fills in the time. It is
// written by hand because encoding/json would escape the placeholder's brackets.
func FiringTemplate(agent, schedule string) string {
	quotedAgent, _ := json.Marshal(agent) // a string always encodes
	quotedSchedule, _ := json.Marshal(schedule)
	return fmt.Sprintf(`{"agent":%s,"schedule":%s,"time":"<aws.scheduler.scheduled-time>"}`, quotedAgent, quotedSchedule)
}
