package sandbox

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"path"
	"reflect"
	"runtime"
	"runtime/debug"

	"github.com/tetratelabs/wazero"
	"golang.org/x/sys/cpu"

	"github.com/cordon/cordon/sandbox/internal/rewrite"
)

// guests/build.sh makes the binary files, and writes their hashes.
var (
	//go:embed guests/SHA256SUMS
	guestHashes string

	//go:embed guests/javascript.wasm
	javascriptWasm []byte
	//go:embed guests/collation.bin
	javascriptCollation []byte
	//go:embed guests/zones.txt
	javascriptZones []byte
	//go:embed guests/javascript/text.js
	javascriptText string
	//go:embed guests/javascript/url.js
	javascriptURL string
	//go:embed guests/javascript/locale.js
	javascriptLocale string
	//go:embed guests/javascript/dates.js
	javascriptDates string
	//go:embed guests/javascript/buffer.js
	javascriptBuffer string
	//go:embed guests/javascript/crypto.js
	javascriptCrypto string
	//go:embed guests/javascript/values.js
	javascriptValues string
	//go:embed guests/javascript/calls.js
	javascriptCalls string
	//go:embed guests/javascript/runner.js
	javascriptRunner string

	//go:embed guests/python.wasm
	pythonWasm []byte
	//go:embed guests/python.zip
	pythonLibrary []byte
	//go:embed guests/python/_values.py
	pythonValues string
	//go:embed guests/python/_calls.py
	pythonCalls string
	//go:embed guests/python/_loop.py
	pythonLoop string
	//go:embed guests/python/runner.py
	pythonRunner string
)

// A guest is an interpreter as it is shipped.
type guest struct {
	language Language
	wasm     []byte
	library  []byte   // read-only data that the guest may ask for
	boot     []string // scripts in the guest's own language, run before the snapshot
	bootData []byte   // what those scripts may read
}

var shippedGuests = map[Language]guest{
	JavaScript: {JavaScript, javascriptWasm, javascriptCollation, []string{
		javascriptText, javascriptURL, javascriptLocale, javascriptDates, javascriptBuffer, javascriptCrypto,
		javascriptValues, javascriptCalls, javascriptRunner,
	}, javascriptZones},
	Python: {Python, pythonWasm, pythonLibrary, []string{
		pythonModule("_values", pythonValues), pythonModule("_calls", pythonCalls), pythonModule("_loop", pythonLoop), pythonRunner,
	}, nil},
}

// pythonModule returns a statement that lets the scripts after it import source.
func pythonModule(name, source string) string {
	return fmt.Sprintf(`import sys; exec(compile(%+q, "<runner>", "exec"), vars(sys.modules.setdefault(%[2]q, type(sys)(%[2]q))))`, source, name)
}

// cacheName covers everything that g's machine code and snapshot depend on.
func (g guest) cacheName() string {
	h := sha256.New()
	_, _ = fmt.Fprintln(h, guestHashes, g.boot, rewrite.Version, wazeroVersion(), runtime.GOOS, runtime.GOARCH,
		// The features that wazero's compiler looks at.
		cpu.X86.HasSSE41, cpu.X86.HasBMI1, cpu.X86.HasBMI2, cpu.X86.HasPOPCNT, cpu.ARM64.HasATOMICS)
	return fmt.Sprintf("%s-%x", g.language, h.Sum(nil)[:16])
}

func wazeroVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, dep := range info.Deps {
			if dep.Path == "github.com/tetratelabs/wazero" {
				return dep.Version
			}
		}
	}
	// Test binaries list no dependencies, but the path of wazero's source holds its version.
	pc := reflect.ValueOf(wazero.NewRuntime).Pointer()
	file, _ := runtime.FuncForPC(pc).FileLine(pc)
	return path.Base(path.Dir(file))
}
