// The browser function runs Chromium for one call that the request function has
// claimed. Its role may only log.
package main

import (
	"github.com/cordon/cordon/internal/stack/cloud"
	"github.com/cordon/cordon/internal/tool/browser/chromium"
)

func main() {
	cloud.Start(chromium.Browser{Network: cloud.Network("CORDON_UNSAFE_ALLOW"), Lambda: true}.Visit)
}
