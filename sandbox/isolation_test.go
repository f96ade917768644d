package sandbox

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// imports reads a module's second section. The rewriter refuses imports that are not functions.
func imports(wasm []byte) (names []string) {
	rest := wasm[8:]
	number := func() uint64 {
		n, size := binary.Uvarint(rest)
		rest = rest[size:]
		return n
	}
	sized := func() (b []byte) {
		n := number()
		b, rest = rest[:n], rest[n:]
		return b
	}
	for number() != 2 {
		sized()
	}
	rest = sized()
	for range number() {
		names = append(names, string(sized())+"."+string(sized()))
		number() // kind
		number() // type
	}
	return names
}

// A guest can do nothing outside its memory but call its imports. Whoever adds one
// here has widened the boundary, and must say so in docs/sandbox.md.
func TestImports(t *testing.T) {
	want := map[Language]string{
		JavaScript: "clock random read size sleep tick write",
		Python:     "clock exit random read size sleep tick write",
	}
	for language := range shippedGuests {
		names := imports(shippedGuests[language].wasm)
		slices.Sort(names)
		if got := strings.ReplaceAll(strings.Join(names, " "), "cordon.", ""); got != want[language] {
			t.Errorf("%s imports %q, want %q", language, got, want[language])
		}
	}
}

// The cache's key relies on these hashes.
func TestTheGuestsMatchTheirHashes(t *testing.T) {
	got := fmt.Sprintf("%x  collation.bin\n%x  javascript.wasm\n%x  python.wasm\n%x  python.zip\n%x  zones.txt\n",
		sha256.Sum256(javascriptCollation), sha256.Sum256(javascriptWasm), sha256.Sum256(pythonWasm), sha256.Sum256(pythonLibrary), sha256.Sum256(javascriptZones))
	if got != guestHashes {
		t.Errorf("got\n%sand guests/SHA256SUMS has\n%s", got, guestHashes)
	}
}

func TestNoHostFiles(t *testing.T) {
	dir := t.TempDir()
	secret, made := filepath.Join(dir, "secret"), filepath.Join(dir, "made")
	must(t, os.WriteFile(secret, []byte("private"), 0o600))
	wantExceptions(t, Python, map[string]string{
		fmt.Sprintf("open(%q).read()", secret):             "FileNotFoundError",
		fmt.Sprintf("open(%q).read()", "../../.."+secret):  "FileNotFoundError",
		"open('/lib/python3.13/os.pyc', 'w')":              "Read-only",
		"open('/new', 'w')":                                "Only /tmp can be written",
		fmt.Sprintf("import os\nos.symlink(%q, 'a')", dir): "Not supported",
	})
	wantResult(t, py("import os\n[sorted(os.listdir('/..')), os.listdir('/tmp')]"), `[["dev","lib","tmp"],[]]`)
	run(t, py(fmt.Sprintf("import os\nos.makedirs(%q)\nopen(%q, 'w').close()", dir, made)))
	if _, err := os.Stat(made); err == nil {
		t.Error("the guest made a file on the host")
	}
	wantResult(t, js("[typeof std, typeof os, typeof process, typeof host].join()"), `"undefined,undefined,undefined,undefined"`)
	wantExceptions(t, JavaScript, map[string]string{fmt.Sprintf("await import(%q)", secret): "no modules"})
}

func TestNoNetwork(t *testing.T) {
	server, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	defer server.Close()
	url, port := "http://"+server.Addr().String(), server.Addr().(*net.TCPAddr).Port
	wantExceptions(t, JavaScript, map[string]string{fmt.Sprintf("await fetch(%q)", url): "no network"})
	wantExceptions(t, Python, map[string]string{
		fmt.Sprintf("import urllib.request\nurllib.request.urlopen(%q)", url):               "no network",
		fmt.Sprintf("import socket\nsocket.socket().connect(('127.0.0.1', %d))", port):      "no network",
		fmt.Sprintf("import asyncio\nawait asyncio.open_connection('127.0.0.1', %d)", port): "no network",
	})
	must(t, server.SetDeadline(time.Now().Add(10*time.Millisecond)))
	if _, err := server.Accept(); err == nil {
		t.Error("a guest connected")
	}
}

func TestNoProcessesOrEnvironment(t *testing.T) {
	t.Setenv("CORDON_TEST_VALUE", "private")
	wantResult(t, py("import os, sys\n[dict(os.environ), sys.argv, sys.stdin.read()]"), `[{},[""],""]`)
	wantExceptions(t, JavaScript, map[string]string{"process.env": "neither Node nor a browser"})
	wantExceptions(t, Python, map[string]string{
		"import os\nos.environ['CORDON_TEST_VALUE']":               "no environment variables",
		"import subprocess\nsubprocess.run(['true'])":              "no threads or subprocesses",
		"import os\nos.system('true')":                             "no threads or subprocesses",
		"import os\nos.fork()":                                     "no threads or subprocesses",
		"import threading\nthreading.Thread(target=print).start()": "no threads or subprocesses",
		"import ctypes":     "No module named 'ctypes'",
		"import js":         "No module named 'js'",
		"import pyodide_js": "No module named 'pyodide_js'",
	})
}

func TestDataIsNeverCode(t *testing.T) {
	for _, text := range []string{`"; throw 1; "`, `'''+str(1/0)+'''`, "`${null.x}`", "\\", "\n1/0\n", "\u2028\x00é😀", "__proto__", "%s {0}", ""} {
		input, err := json.Marshal(map[string]string{text: text})
		must(t, err)
		for _, p := range []Program{js("[input, secrets, artifacts]"), py("[input, secrets, artifacts]")} {
			p.Input, p.Secrets, p.Artifacts = input, map[string]string{text: text}, map[string][]byte{text: []byte(text)}
			result := run(t, p)
			var got [3]map[string]string
			must(t, json.Unmarshal(result.Result, &got))
			for _, echoed := range got {
				if value, ok := echoed[text]; !ok || value != text || len(echoed) != 1 {
					t.Errorf("%s, %q: got %s, %v", p.Language, text, result.Result, result.Error)
				}
			}
		}
	}
}

func TestNothingSurvivesACall(t *testing.T) {
	programs := []Program{js(`
		const seen = [globalThis.mark, [].mark, Math.abs(-1) !== 1, input !== +secrets.ID].filter(Boolean).length;
		const report = { seen, random: [Math.random(), crypto.randomUUID()].map(String), now: Date.now() / 1000 };
		globalThis.mark = Array.prototype.mark = true;
		Math.abs = () => 0;
		await new Promise((wake) => setTimeout(wake, 1));
		report`,
	), py(`
		import builtins, json, os, random, sys, time, uuid
		seen = ["mark" in globals(), hasattr(json, "mark"), "mark" in sys.modules, abs(-1) != 1,
		        sys.gettrace(), os.listdir("/tmp"), os.environ, input != int(secrets["ID"])]
		report = dict(seen=sum(map(bool, seen)), random=[str(random.random()), str(uuid.uuid4())], now=time.time())
		mark = json.mark = sys.modules["mark"] = os.environ["MARK"] = "yes"
		builtins.abs = lambda n: 0
		sys.settrace(lambda *_: None)
		open("/tmp/mark", "w").close()
		time.sleep(0.001)
		report`,
	)}
	var randoms sync.Map
	var callers sync.WaitGroup
	for caller := range 20 {
		callers.Go(func() {
			for call := range 5 {
				p, id := programs[caller%2], fmt.Sprint(caller*5+call)
				p.Input, p.Secrets = json.RawMessage(id), map[string]string{"ID": id}
				before := time.Now()
				result := run(t, p)
				var got struct {
					Seen   int
					Random []string
					Now    float64
				}
				if err := json.Unmarshal(result.Result, &got); err != nil || got.Seen != 0 || len(got.Random) != 2 {
					t.Errorf("%s: got %s, %v", p.Language, result.Result, result.Error)
				}
				if got.Now < float64(before.Unix()-1) || got.Now > float64(time.Now().Unix()+1) {
					t.Errorf("%s: the clock says %f at %d", p.Language, got.Now, before.Unix())
				}
				for _, random := range got.Random {
					if _, again := randoms.LoadOrStore(random, true); again {
						t.Errorf("%s: %s came twice", p.Language, random)
					}
				}
			}
		})
	}
	callers.Wait()
}
