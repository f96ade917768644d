// Everything that a guest can ask of the host. internal/isolate/host.go is the other side.
#pragma once
#include <stddef.h>
#include <stdint.h>

#define HOST(name) __attribute__((import_module("cordon"), import_name(#name)))
#define EXPORT(name) __attribute__((export_name(#name)))

// Defines one of the system calls that wasi-libc would otherwise import.
#define WASI(name) __imported_wasi_snapshot_preview1_##name

// At boot, FIELD_CODE is the runner and the only later field is data for it.
enum { FIELD_LIBRARY, FIELD_CODE, FIELD_INPUT, FIELD_RUN_INPUT, FIELD_INDEX, FIELD_FIRST_ARTIFACT };

// A round is one write to STREAM_CALL for each call (the tool's name, a line break, the arguments) and then one to
// STREAM_WAIT. If that returns, the field after the last artifact lists [id, status, reason] for each call, and the
// fields after that are the results. A file is one write to STREAM_FILE_NAME and then one to STREAM_FILE.
enum { STREAM_STDOUT = 1, STREAM_STDERR, STREAM_RESULT, STREAM_MESSAGE, STREAM_BYTES, STREAM_CALL, STREAM_WAIT, STREAM_FILE_NAME, STREAM_FILE };

enum { TIME_WALL, TIME_ELAPSED, TIME_REMAINING };
enum { STATUS_OK, STATUS_EXCEPTION, STATUS_MEMORY, STATUS_BROKEN };

HOST(tick) int32_t host_tick(void);
HOST(clock) int64_t host_clock(int which);
HOST(sleep) void host_sleep(int64_t nanoseconds);
HOST(random) void host_random(void *to, size_t length);
HOST(size) size_t host_size(int field);
HOST(read) void host_read(int field, size_t offset, void *to, size_t length);
HOST(write) void host_write(int stream, const void *from, size_t length);
HOST(exit) _Noreturn void host_exit(void);

// From system.c.
void start_libc(void);
void fill_random(void *to, size_t length);
