package sandbox

import "testing"

// The expected values in this file are those of CPython on Linux.

const withFiles = `import errno, glob, os, pathlib, shutil
def fill(folder, count):
    os.makedirs(folder, exist_ok=True)
    for n in range(count): pathlib.Path(folder, f"f{n}").touch()
def error(call, *arguments):
    try: call(*arguments)
    except OSError as e: return errno.errorcode[e.errno]
`

func wantFileResults(t *testing.T, table map[string]string) {
	t.Helper()
	for code, want := range table {
		wantResult(t, py(withFiles+code), want)
	}
}

func TestPythonReadsADirectoryThatChanges(t *testing.T) {
	const thousand = "fill('d', 1000)\n"
	wantFileResults(t, map[string]string{
		thousand + "for e in os.scandir('d'): os.remove(e)\nlen(os.listdir('d'))":                                         "0",
		thousand + "for e in os.scandir('d'):\n  if int(e.name[1:]) % 2: os.remove(e)\nlen(os.listdir('d'))":              "500",
		thousand + "for e in os.scandir('d'): os.rename(e, e.name)\nlen(os.listdir('d'))":                                 "0",
		thousand + "for e in os.scandir('d'): os.rename(e, e.path + 'x')\n{n.count('x') for n in os.listdir('d')}":        "[1]",
		thousand + "len([shutil.copyfile(e, e.path + 'x') for e in os.scandir('d') if 'x' not in e.name])":                "1000",
		thousand + "a, b = os.scandir('d'), os.scandir('d')\nnext(b)\nfor e in a: os.remove(e)\nlist(b)\nos.listdir('d')": "[]",

		// Each name is there throughout, though its file is replaced.
		thousand + `scan = os.scandir('d')
seen = [next(scan).name]
for name in os.listdir('d'):
    open('new', 'w').close()
    os.replace('new', 'd/' + name)
seen += [e.name for e in scan]
[len(seen), len(set(seen))]`: "[1000,1000]",

		"for n in range(255): open('x' * (n + 1), 'w').close()\nfor e in os.scandir(): os.remove(e)\nos.listdir()": "[]",

		thousand + "fill('d/e', 300)\nshutil.rmtree('d')\nos.listdir()":                                                             "[]",
		thousand + "for p in pathlib.Path('d').iterdir(): p.unlink()\nos.listdir('d')":                                              "[]",
		thousand + "for p in pathlib.Path().rglob('f*'): p.unlink()\nos.listdir('d')":                                               "[]",
		thousand + "for p in glob.iglob('**/f*', recursive=True): os.remove(p)\nos.listdir('d')":                                    "[]",
		thousand + "fill('d/e', 300)\nfor at, _, names in os.walk('d'):\n  for n in names: os.remove(f'{at}/{n}')\nos.listdir('d')": `["e"]`,
	})
}

func TestPythonPathsMeanWhatTheyDoOnLinux(t *testing.T) {
	const tree = "fill('d', 1); os.mkdir('e'); open('f', 'w').close()\n"
	wantFileResults(t, map[string]string{
		tree + "[os.path.exists(''), error(os.listdir, ''), error(shutil.rmtree, ''), len(os.listdir())]":                             `[false,"ENOENT","ENOENT",3]`,
		tree + "[os.path.exists('f/'), error(os.remove, 'f/'), error(open, 'g/', 'w'), error(os.rename, 'f', 'g/')]":                  `[false,"ENOTDIR","EISDIR","ENOTDIR"]`,
		tree + "[error(os.mkdir, 'g/'), error(os.rename, 'g/', 'h/'), error(os.rmdir, 'h//')]":                                        "[null,null,null]",
		tree + "[error(os.rmdir, 'e/.'), error(os.rename, 'd', 'e/.'), error(os.rename, 'd/.', 'g')]":                                 `["EINVAL","EBUSY","EBUSY"]`,
		tree + "[error(os.rename, 'd', 'd/g'), error(os.rename, 'e', 'd'), error(os.rename, 'f', 'e')]":                               `["EINVAL","ENOTEMPTY","EISDIR"]`,
		tree + "[error(os.open, 'e', os.O_RDONLY | os.O_CREAT), error(os.open, 'f', os.O_RDONLY | os.O_EXCL), error(open, 'f', 'x')]": `["EISDIR",null,"EEXIST"]`,
		"[error(os.open, 'g', os.O_RDONLY | os.O_CREAT | os.O_DIRECTORY), os.listdir()]":                                              `["EINVAL",[]]`,

		tree + "os.chdir('e'); os.chdir('..'); os.rmdir('e')\n[os.getcwd(), sorted(os.listdir())]":              `["/tmp",["d","f"]]`,
		tree + "os.chdir('d'); os.rename('../d', '../e/g')\n[os.getcwd(), os.listdir()]":                        `["/tmp/e/g",["f0"]]`,
		tree + "os.chdir('e'); os.rmdir('../e')\n[error(os.getcwd), error(open, 'g', 'w')]":                     `["ENOENT","ENOENT"]`,
		tree + "[error(os.chdir, 'f'), error(os.chdir, 'g'), os.chdir('/'), os.getcwd()]":                       `["ENOTDIR","ENOENT",null,"/"]`,
		"for _ in range(9): os.mkdir('x' * 200); os.chdir('x' * 200)\nos.getcwd().count('x' * 200)":             "9",
		tree + "os.closerange(3, 99)\nos.listdir('d')":                                                          `["f0"]`,
		tree + "e = os.open('e', os.O_RDONLY); os.rmdir('e')\nerror(lambda: os.rename('f', 'g', dst_dir_fd=e))": `"ENOENT"`,
	})
}

func TestPythonFileContents(t *testing.T) {
	const file = "f = open('f', 'w+b', buffering=0); f.write(b'abc')\n"
	wantFileResults(t, map[string]string{
		file + "f.seek(9); f.write(b'')\nos.path.getsize('f')":                                     "3",
		file + "f.truncate(1); f.write(b'd'); f.seek(0)\nlist(f.read())":                           "[97,0,0,100]",
		file + "f.seek(2**63 - 1)\n[bool(error(f.write, b'de')), error(f.seek, 1, 1)]":             `[true,"EINVAL"]`,
		file + "os.remove('f'); f.seek(0)\n[f.read(), os.fstat(f.fileno()).st_nlink]":              `["abc",0]`,
		file + "shutil.copy('f', 'g'); shutil.copy2('g', 'h')\nopen(shutil.move('h', 'i')).read()": `"abc"`,

		// Each needs most of the memory.
		file + "f.truncate(150 << 20); f.truncate(0)\nlen(bytes(150 << 20)) >> 20": "150",
		file + "f.truncate(220 << 20) >> 20":                                       "220",
	})
}
