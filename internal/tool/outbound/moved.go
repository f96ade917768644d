package outbound

import "github.com/cordon/cordon/internal/tool"

// These are package tool's. Call them there.
var MediaType, IsJSON, HoldsJSON, Unescape = tool.MediaType, tool.IsJSON, tool.HoldsJSON, tool.Unescape
