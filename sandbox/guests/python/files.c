// Python's file system, which lies wholly in the guest's own memory: a writable /tmp,
// and the standard library, unpacked a file at a time from an archive that the host holds.
// Nothing here is trusted. A mistake can only harm the call that makes it.
#include "host.h"
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wasi/api.h>
#include <wasi/libc-find-relpath.h>
#include <zlib.h>

enum { MAX_OPEN = 256, MAX_NAME = 255, MAX_SIZE = INT32_MAX / 2, WORKING_FD = 3 };
enum kind { REGULAR, DIRECTORY, DEVICE_NULL, DEVICE_RANDOM, DEVICE_STDOUT, DEVICE_STDERR };

typedef struct node {
	struct node *parent; // none once it is deleted
	struct node *children, *next;
	int64_t serial; // falls along a list of children; see fd_readdir
	char *name, *data;
	enum kind kind;
	bool writable;
	int references; // its name, and each open descriptor
	size_t size, capacity;
	size_t packed_at, packed_size; // in the library
	int64_t modified;
} node;

typedef struct {
	node *node;
	int64_t position;
	__wasi_rights_t rights;
	int flags;
} descriptor;

static node root = {.parent = &root, .name = "", .kind = DIRECTORY, .references = 2};
static descriptor open_files[MAX_OPEN];

// A place is a name in a directory, and the node that has it, if any.
typedef struct {
	node *directory, *node;
	const char *name;
	size_t length;
	bool slash; // the path ends with one, so it can only mean a directory
} place;

static descriptor *lookup(int fd) { return fd >= 0 && fd < MAX_OPEN && open_files[fd].node ? &open_files[fd] : NULL; }

#define DESCRIPTOR(d, fd) descriptor *d = lookup(fd); if (!d) return EBADF
#define TRY(call) do { int error = (call); if (error) return error; } while (0)

static node *child(node *directory, const char *name, size_t length) {
	if (length == 1 && name[0] == '.')
		return directory;
	if (length == 2 && name[0] == '.' && name[1] == '.')
		return directory->parent;
	node *n = directory->children;
	while (n && (strncmp(n->name, name, length) || n->name[length]))
		n = n->next;
	return n;
}

static int resolve(int fd, const char *path, size_t length, place *p) {
	DESCRIPTOR(d, fd);
	if (!length)
		return ENOENT;
	node *start = path[0] == '/' ? &root : d->node;
	*p = (place){start, start, ".", 1};
	for (const char *end = path + length; path < end; path++) {
		const char *slash = memchr(path, '/', end - path) ?: end;
		if (slash == path)
			continue;
		if (!p->node)
			return ENOENT;
		if (p->node->kind != DIRECTORY)
			return ENOTDIR;
		if (slash - path > MAX_NAME)
			return ENAMETOOLONG;
		*p = (place){p->node, child(p->node, path, slash - path), path, slash - path, slash < end};
		path = slash;
	}
	if (!p->node && !p->directory->parent)
		return ENOENT; // what was made in a deleted directory would be lost
	return p->slash && p->node && p->node->kind != DIRECTORY ? ENOTDIR : 0;
}

static int find(int fd, const char *path, size_t length, place *p) {
	TRY(resolve(fd, path, length, p));
	return p->node ? 0 : ENOENT;
}

// "." and ".." lead to a node, but are not its name, to be removed or replaced.
static bool is_dots(place *p) { return p->length <= 2 && !memcmp(p->name, "..", p->length); }

static int64_t last_serial;

static void attach(node *n, node *directory, char *name, int64_t serial) {
	free(n->name);
	n->name = name;
	n->parent = directory;
	n->serial = serial;
	node **link = &directory->children;
	while (*link && (*link)->serial > serial)
		link = &(*link)->next;
	n->next = *link;
	*link = n;
	directory->modified = host_clock(TIME_WALL); // import looks at this to notice new files
}

static void detach(node *n) {
	node **link = &n->parent->children;
	while (*link != n)
		link = &(*link)->next;
	*link = n->next;
	n->parent->modified = host_clock(TIME_WALL);
	n->parent = NULL;
}

static node *create(node *directory, const char *name, size_t length, enum kind kind) {
	node *n = malloc(sizeof *n);
	char *copy = strndup(name, length);
	if (!n || !copy) {
		free(n);
		free(copy);
		return NULL;
	}
	*n = (node){.kind = kind, .writable = directory->writable, .references = 1, .modified = host_clock(TIME_WALL)};
	attach(n, directory, copy, ++last_serial);
	return n;
}

static void release(node *n) {
	n->references--;
	if (n->references == 0 || (n->references == 1 && n->packed_size)) {
		free(n->data);
		n->data = NULL;
	}
	if (n->references == 0) {
		free(n->name);
		free(n);
	}
}

static int unpack(node *n) {
	void *packed = malloc(n->packed_size);
	char *data = malloc(n->size + 1);
	z_stream z = {.next_in = packed, .avail_in = n->packed_size, .next_out = (void *)data, .avail_out = n->size + 1};
	if (packed && data && inflateInit2(&z, -MAX_WBITS) == Z_OK) {
		host_read(FIELD_LIBRARY, n->packed_at, packed, n->packed_size);
		if (inflate(&z, Z_FINISH) == Z_STREAM_END)
			n->data = data, data = NULL;
		inflateEnd(&z);
	}
	free(packed);
	free(data);
	return n->data ? 0 : ENOMEM;
}

static int resize(node *n, int64_t size) {
	if (size < 0 || size > MAX_SIZE)
		return size < 0 ? EINVAL : ENOSPC;
	if (size > n->capacity || size < n->capacity / 2) {
		// Room to grow, if there is any to spare.
		size_t capacity = size + size / 4 + 1;
		char *data = realloc(n->data, capacity) ?: realloc(n->data, capacity = size + 1);
		if (!data)
			return ENOSPC;
		n->data = data;
		n->capacity = capacity;
	}
	if (size > n->size)
		memset(n->data + n->size, 0, size - n->size);
	n->size = size;
	n->modified = host_clock(TIME_WALL);
	return 0;
}

// mount_files builds the tree, with a read-only node for each file in the library.
void mount_files(void) {
	struct __attribute__((packed)) {
		uint32_t magic;
		uint16_t version, flags, method, time, date;
		uint32_t checksum, packed_size, size;
		uint16_t name_length, extra_length;
		char name[MAX_NAME + 1];
	} zip;
	for (size_t at = 0; host_read(FIELD_LIBRARY, at, &zip, sizeof zip), zip.magic == 0x04034b50; at += zip.packed_size) {
		at += sizeof zip - sizeof zip.name + zip.name_length + zip.extra_length;
		zip.name[zip.name_length] = 0;
		node *n = &root;
		for (char *name = strtok(zip.name, "/"); name; name = strtok(NULL, "/"))
			n = child(n, name, strlen(name)) ?: create(n, name, strlen(name), DIRECTORY);
		n->kind = REGULAR, n->size = zip.size, n->packed_at = at, n->packed_size = zip.packed_size;
	}
	node *tmp = create(&root, "tmp", 3, DIRECTORY);
	tmp->writable = true;

	node *dev = create(&root, "dev", 3, DIRECTORY);
	node *first[] = {create(dev, "null", 4, DEVICE_NULL), create(dev, "stdout", 6, DEVICE_STDOUT), create(dev, "stderr", 6, DEVICE_STDERR), tmp};
	create(dev, "urandom", 7, DEVICE_RANDOM);
	for (int fd = 0; fd <= WORKING_FD; fd++) {
		open_files[fd] = (descriptor){.node = first[fd], .rights = -1};
		first[fd]->references++;
	}
}

// libc keeps the working directory as text, which goes wrong after chdir("..") or a rename, and takes
// "" and "." for that text. These three replace its own, and keep the directory open as WORKING_FD.

int __wasilibc_find_relpath_alloc(const char *path, const char **prefix, char **relative, size_t *capacity, int can_realloc) {
	*prefix = "";
	*relative = (char *)path;
	return WORKING_FD;
}

int chdir(const char *path) {
	place p;
	int error = find(WORKING_FD, path, strlen(path), &p) ?: p.node->kind != DIRECTORY ? ENOTDIR : 0;
	if (error)
		return errno = error, -1;
	p.node->references++;
	release(open_files[WORKING_FD].node);
	open_files[WORKING_FD].node = p.node;
	return 0;
}

char *getcwd(char *buffer, size_t size) {
	node *working = open_files[WORKING_FD].node;
	if (!working->parent)
		return errno = ENOENT, NULL;
	size_t length = working == &root;
	for (node *n = working; n != &root; n = n->parent)
		length += 1 + strlen(n->name);
	if (buffer ? size <= length : !(buffer = malloc(length + 1)))
		return errno = buffer ? ERANGE : ENOMEM, NULL;
	buffer[0] = '/';
	buffer[length] = 0;
	for (node *n = working; n != &root; n = n->parent) {
		length -= strlen(n->name);
		memcpy(buffer + length, n->name, strlen(n->name));
		buffer[--length] = '/';
	}
	return buffer;
}

static int file_type(node *n) {
	return n->kind == REGULAR ? __WASI_FILETYPE_REGULAR_FILE : n->kind == DIRECTORY ? __WASI_FILETYPE_DIRECTORY : __WASI_FILETYPE_CHARACTER_DEVICE;
}

static int describe(node *n, __wasi_filestat_t *stat) {
	*stat = (__wasi_filestat_t){.dev = 1, .ino = (uintptr_t)n, .filetype = file_type(n), .nlink = n->parent != NULL, .size = n->size,
		.atim = n->modified, .mtim = n->modified, .ctim = n->modified};
	return 0;
}

static int touch(node *n, int64_t modified, int flags) {
	if (!n->writable)
		return EROFS;
	if (flags & (__WASI_FSTFLAGS_MTIM | __WASI_FSTFLAGS_MTIM_NOW))
		n->modified = flags & __WASI_FSTFLAGS_MTIM ? modified : host_clock(TIME_WALL);
	return 0;
}

int WASI(fd_pread)(int fd, const __wasi_iovec_t *v, size_t count, int64_t at, size_t *done) {
	DESCRIPTOR(d, fd);
	node *n = d->node;
	if (n->kind == DIRECTORY || !(d->rights & __WASI_RIGHTS_FD_READ))
		return n->kind == DIRECTORY ? EISDIR : EBADF;
	for (*done = 0; count--; v++) {
		size_t length = v->buf_len;
		if (n->kind == DEVICE_RANDOM) {
			fill_random(v->buf, length);
		} else {
			if (at >= n->size)
				break;
			length = length < n->size - at ? length : n->size - at;
			memcpy(v->buf, n->data + at, length);
		}
		at += length, *done += length;
	}
	return 0;
}

int WASI(fd_pwrite)(int fd, const __wasi_iovec_t *v, size_t count, int64_t at, size_t *done) {
	DESCRIPTOR(d, fd);
	node *n = d->node;
	if (n->kind == DIRECTORY || !(d->rights & __WASI_RIGHTS_FD_WRITE))
		return EBADF;
	for (*done = 0; count--; at += v->buf_len, *done += v->buf_len, v++) {
		if (n->kind == DEVICE_STDOUT || n->kind == DEVICE_STDERR) {
			host_write(n->kind == DEVICE_STDOUT ? STREAM_STDOUT : STREAM_STDERR, v->buf, v->buf_len);
		} else if (n->kind == REGULAR && v->buf_len) {
			int error = at > MAX_SIZE ? ENOSPC : resize(n, at + v->buf_len > n->size ? at + v->buf_len : n->size);
			if (error)
				return *done ? 0 : error;
			memcpy(n->data + at, v->buf, v->buf_len);
		}
	}
	return 0;
}

int WASI(fd_read)(int fd, const __wasi_iovec_t *v, size_t count, size_t *done) {
	DESCRIPTOR(d, fd);
	TRY(WASI(fd_pread)(fd, v, count, d->position, done));
	d->position += *done;
	return 0;
}

int WASI(fd_write)(int fd, const __wasi_iovec_t *v, size_t count, size_t *done) {
	DESCRIPTOR(d, fd);
	if (d->flags & __WASI_FDFLAGS_APPEND)
		d->position = d->node->size;
	TRY(WASI(fd_pwrite)(fd, v, count, d->position, done));
	d->position += *done;
	return 0;
}

int WASI(fd_seek)(int fd, int64_t offset, int whence, int64_t *position) {
	DESCRIPTOR(d, fd);
	int64_t from = whence == __WASI_WHENCE_CUR ? d->position : whence == __WASI_WHENCE_END ? d->node->size : 0;
	if (whence > __WASI_WHENCE_END || __builtin_add_overflow(from, offset, &offset) || offset < 0)
		return EINVAL;
	*position = d->position = offset;
	return 0;
}

int WASI(fd_tell)(int fd, int64_t *position) { return WASI(fd_seek)(fd, 0, __WASI_WHENCE_CUR, position); }

int WASI(fd_close)(int fd) {
	DESCRIPTOR(d, fd);
	if (fd == WORKING_FD)
		return EBADF;
	release(d->node);
	d->node = NULL;
	return 0;
}

int WASI(fd_fdstat_get)(int fd, __wasi_fdstat_t *stat) {
	DESCRIPTOR(d, fd);
	*stat = (__wasi_fdstat_t){file_type(d->node), d->flags, d->rights, -1};
	return 0;
}

int WASI(fd_fdstat_set_flags)(int fd, int flags) {
	DESCRIPTOR(d, fd);
	d->flags = flags;
	return 0;
}

int WASI(fd_filestat_get)(int fd, __wasi_filestat_t *stat) {
	DESCRIPTOR(d, fd);
	return describe(d->node, stat);
}

int WASI(fd_filestat_set_size)(int fd, int64_t size) {
	DESCRIPTOR(d, fd);
	return d->node->kind == REGULAR && d->rights & __WASI_RIGHTS_FD_WRITE ? resize(d->node, size) : EINVAL;
}

int WASI(fd_filestat_set_times)(int fd, int64_t accessed, int64_t modified, int flags) {
	DESCRIPTOR(d, fd);
	return touch(d->node, modified, flags);
}

// A directory is read in several calls, and may change between them. So the cookie is not a count but the
// serial of the last entry read: removals shift nothing, and new names go before it and are not met.
int WASI(fd_readdir)(int fd, char *buffer, size_t size, int64_t cookie, size_t *used) {
	DESCRIPTOR(d, fd);
	if (d->node->kind != DIRECTORY)
		return ENOTDIR;
	*used = 0;
	for (node *n = d->node->children; n && *used < size; n = n->next) {
		if (cookie && n->serial >= cookie)
			continue;
		struct { __wasi_dirent_t head; char name[MAX_NAME]; } entry = {{n->serial, (uintptr_t)n, strlen(n->name), file_type(n)}};
		memcpy(entry.name, n->name, entry.head.d_namlen);
		size_t length = sizeof entry.head + entry.head.d_namlen;
		length = length < size - *used ? length : size - *used;
		memcpy(buffer + *used, &entry, length);
		*used += length;
	}
	return 0;
}

// libc needs no directories opened for it, since every path starts from WORKING_FD.
int WASI(fd_prestat_get)(int fd, __wasi_prestat_t *stat) { return EBADF; }
int WASI(fd_prestat_dir_name)(int fd, char *name, size_t length) { return EBADF; }

int WASI(path_open)(int at, int follow, const char *path, size_t length, int how, int64_t rights, int64_t inherited, int flags, int *fd) {
	if (how & __WASI_OFLAGS_CREAT && how & __WASI_OFLAGS_DIRECTORY)
		return EINVAL;
	place p;
	TRY(resolve(at, path, length, &p));
	for (*fd = 0; lookup(*fd);)
		++*fd;
	if (*fd == MAX_OPEN)
		return EMFILE;
	node *n = p.node;
	bool writes = rights & __WASI_RIGHTS_FD_WRITE || how & __WASI_OFLAGS_TRUNC;
	if (!n) {
		if (!(how & __WASI_OFLAGS_CREAT) || !p.directory->writable)
			return how & __WASI_OFLAGS_CREAT ? EROFS : ENOENT;
		if (p.slash)
			return EISDIR;
		if (!(n = create(p.directory, p.name, p.length, REGULAR)))
			return ENOSPC;
	} else if (how & __WASI_OFLAGS_CREAT && how & __WASI_OFLAGS_EXCL) {
		return EEXIST;
	} else if (n->kind == DIRECTORY ? writes || how & __WASI_OFLAGS_CREAT : how & __WASI_OFLAGS_DIRECTORY) {
		return n->kind == DIRECTORY ? EISDIR : ENOTDIR;
	} else if (n->kind == REGULAR && writes && !n->writable) {
		return EROFS;
	}
	if (n->packed_size && !n->data)
		TRY(unpack(n));
	if (how & __WASI_OFLAGS_TRUNC)
		TRY(resize(n, 0));
	n->references++;
	open_files[*fd] = (descriptor){.node = n, .rights = rights, .flags = flags};
	return 0;
}

int WASI(path_filestat_get)(int at, int follow, const char *path, size_t length, __wasi_filestat_t *stat) {
	place p;
	TRY(find(at, path, length, &p));
	return describe(p.node, stat);
}

int WASI(path_filestat_set_times)(int at, int follow, const char *path, size_t length, int64_t accessed, int64_t modified, int flags) {
	place p;
	TRY(find(at, path, length, &p));
	return touch(p.node, modified, flags);
}

int WASI(path_create_directory)(int at, const char *path, size_t length) {
	place p;
	TRY(resolve(at, path, length, &p));
	if (p.node || !p.directory->writable)
		return p.node ? EEXIST : EROFS;
	return create(p.directory, p.name, p.length, DIRECTORY) ? 0 : ENOSPC;
}

static int delete(node *n, bool directory) {
	if (!n->parent->writable)
		return EROFS;
	if ((n->kind == DIRECTORY) != directory)
		return directory ? ENOTDIR : EISDIR;
	if (n->children)
		return ENOTEMPTY;
	detach(n);
	release(n);
	return 0;
}

int WASI(path_unlink_file)(int at, const char *path, size_t length) {
	place p;
	TRY(find(at, path, length, &p));
	return is_dots(&p) ? EISDIR : delete(p.node, false);
}

int WASI(path_remove_directory)(int at, const char *path, size_t length) {
	place p;
	TRY(find(at, path, length, &p));
	return is_dots(&p) ? EINVAL : delete(p.node, true);
}

int WASI(path_rename)(int from_at, const char *from_path, size_t from_length, int to_at, const char *to_path, size_t to_length) {
	place from, to;
	TRY(find(from_at, from_path, from_length, &from));
	TRY(resolve(to_at, to_path, to_length, &to));
	if (is_dots(&from) || is_dots(&to))
		return EBUSY;
	if (to.slash && from.node->kind != DIRECTORY)
		return ENOTDIR;
	if (from.node == to.node)
		return 0;
	if (!from.node->parent->writable || !to.directory->writable)
		return EROFS;
	for (node *n = to.directory; n != &root; n = n->parent)
		if (n == from.node)
			return EINVAL;
	// A name that is replaced keeps its place, or a reader of the directory would miss it.
	int64_t serial = to.node ? to.node->serial : ++last_serial;
	char *name = strndup(to.name, to.length);
	int error = !name ? ENOSPC : to.node ? delete(to.node, from.node->kind == DIRECTORY) : 0;
	if (error) {
		free(name);
		return error;
	}
	detach(from.node);
	attach(from.node, to.directory, name, serial);
	return 0;
}

int WASI(path_readlink)(int at, const char *path, size_t length, char *buffer, size_t size, size_t *used) {
	place p;
	TRY(find(at, path, length, &p));
	return EINVAL; // there are no links
}

int WASI(path_link)(int at, int follow, const char *from, size_t from_length, int to_at, const char *to, size_t to_length) { return ENOTSUP; }
int WASI(path_symlink)(const char *from, size_t from_length, int at, const char *to, size_t to_length) { return ENOTSUP; }
int WASI(fd_allocate)(int fd, int64_t offset, int64_t length) { return ENOTSUP; }
int WASI(fd_advise)(int fd, int64_t offset, int64_t length, int advice) { return lookup(fd) ? 0 : EBADF; }
int WASI(fd_sync)(int fd) { return lookup(fd) ? 0 : EBADF; }
int WASI(fd_datasync)(int fd) { return lookup(fd) ? 0 : EBADF; }
