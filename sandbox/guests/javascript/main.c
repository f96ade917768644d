// Starts QuickJS, and hands each call to run() in runner.js.

// The engine is compiled as part of this file, which needs to reach its random state.
#include "quickjs.c"

#include "Hacl_Hash_MD5.h"
#include "Hacl_Hash_SHA1.h"
#include "Hacl_Hash_SHA2.h"
#include "host.h"

static JSContext *context;
static JSValue host; // the functions below, and those that runner.js adds

#define NATIVE(name) static JSValue native_##name(JSContext *ctx, JSValueConst self, int argc, JSValueConst *argv)

static int32_t integer(JSValueConst value) {
	int32_t n = 0;
	JS_ToInt32(context, &n, value);
	return n;
}

// read_field returns a field with a zero byte after it.
static char *read_field(int field, size_t *size) {
	*size = host_size(field);
	char *data = js_malloc(context, *size + 1);
	if (data) {
		host_read(field, 0, data, *size);
		data[*size] = 0;
	}
	return data;
}

// read(field, asText)
NATIVE(read) {
	size_t size;
	char *data = read_field(integer(argv[0]), &size);
	if (!data)
		return JS_EXCEPTION;
	JSValue value = JS_ToBool(ctx, argv[1]) ? JS_NewStringLen(ctx, data, size) : JS_NewUint8ArrayCopy(ctx, (uint8_t *)data, size);
	js_free(ctx, data);
	return value;
}

// readJSON(field) gives a BigInt for each integer that a Number would round.
NATIVE(readJSON) {
	size_t size;
	char *data = read_field(integer(argv[0]), &size);
	if (!data)
		return JS_EXCEPTION;
	json_exact_integers = true;
	JSValue value = JS_ParseJSON(ctx, data, size, "<input>");
	json_exact_integers = false;
	js_free(ctx, data);
	return value;
}

// write(stream, text or bytes)
NATIVE(write) {
	size_t size;
	if (JS_IsObject(argv[1])) {
		int stream = integer(argv[0]);
		uint8_t *bytes = JS_GetUint8Array(ctx, &size, argv[1]);
		if (!bytes)
			return JS_EXCEPTION;
		host_write(stream, bytes, size);
		return JS_UNDEFINED;
	}
	const char *text = JS_ToCStringLen(ctx, &size, argv[1]);
	if (!text)
		return JS_EXCEPTION;
	host_write(integer(argv[0]), text, size);
	JS_FreeCString(ctx, text);
	return JS_UNDEFINED;
}

// encode(text) returns UTF-8.
NATIVE(encode) {
	size_t size;
	const char *text = JS_ToCStringLen(ctx, &size, argv[0]);
	if (!text)
		return JS_EXCEPTION;
	JSValue bytes = JS_NewUint8ArrayCopy(ctx, (const uint8_t *)text, size);
	JS_FreeCString(ctx, text);
	return bytes;
}

// decode(bytes) is exact only for valid UTF-8.
NATIVE(decode) {
	size_t size;
	uint8_t *bytes = JS_GetUint8Array(ctx, &size, argv[0]);
	return bytes ? JS_NewStringLen(ctx, (char *)bytes, size) : JS_EXCEPTION;
}

// random(bytes)
NATIVE(random) {
	size_t size;
	uint8_t *bytes = JS_GetUint8Array(ctx, &size, argv[0]);
	if (!bytes)
		return JS_EXCEPTION;
	fill_random(bytes, size);
	return JS_UNDEFINED;
}

// digest(number, bytes) has the numbers of crypto.js.
NATIVE(digest) {
	static const struct {
		void (*hash)(uint8_t *output, uint8_t *input, uint32_t length);
		size_t size;
	} hashes[] = {
		{Hacl_Hash_MD5_hash, 16}, {Hacl_Hash_SHA1_hash, 20},
		{Hacl_Hash_SHA2_hash_256, 32}, {Hacl_Hash_SHA2_hash_384, 48}, {Hacl_Hash_SHA2_hash_512, 64},
	};
	uint32_t number = integer(argv[0]);
	if (number >= countof(hashes))
		return JS_ThrowRangeError(ctx, "no such hash");
	size_t size;
	uint8_t output[64], *bytes = JS_GetUint8Array(ctx, &size, argv[1]);
	if (!bytes)
		return JS_EXCEPTION;
	hashes[number].hash(output, bytes, size);
	return JS_NewUint8ArrayCopy(ctx, output, hashes[number].size);
}

// clock(which) returns milliseconds.
NATIVE(clock) { return JS_NewFloat64(ctx, host_clock(integer(argv[0])) / 1e6); }

// sleep(milliseconds)
NATIVE(sleep) {
	double milliseconds;
	if (JS_ToFloat64(ctx, &milliseconds, argv[0]))
		return JS_EXCEPTION;
	host_sleep(ceil(milliseconds * 1e6));
	return JS_UNDEFINED;
}

// evaluate(source) returns a promise of {value}.
NATIVE(evaluate) {
	size_t size;
	const char *source = JS_ToCStringLen(ctx, &size, argv[0]);
	if (!source)
		return JS_EXCEPTION;
	JSValue promise = JS_Eval(ctx, source, size, "<code>", JS_EVAL_TYPE_GLOBAL | JS_EVAL_FLAG_ASYNC);
	JS_FreeCString(ctx, source);
	return promise;
}

// runJobs() runs promise reactions until there are none.
NATIVE(runJobs) {
	int ran;
	JSContext *job_context;
	while ((ran = JS_ExecutePendingJob(ctx->rt, &job_context)) > 0) {
	}
	return ran < 0 ? JS_EXCEPTION : JS_UNDEFINED;
}

static void track_rejection(JSContext *ctx, JSValueConst promise, JSValueConst reason, bool handled, void *opaque) {
	JSValue track = JS_GetPropertyStr(ctx, host, "trackRejection");
	JSValueConst args[] = {promise, reason, JS_NewBool(ctx, handled)};
	JS_FreeValue(ctx, JS_Call(ctx, track, JS_UNDEFINED, countof(args), args));
	JS_FreeValue(ctx, track);
}

#define ENTRY(name, arguments) JS_CFUNC_DEF(#name, arguments, native_##name)

static const JSCFunctionListEntry natives[] = {
	ENTRY(read, 2), ENTRY(readJSON, 1), ENTRY(write, 2), ENTRY(encode, 1), ENTRY(decode, 1), ENTRY(random, 1), ENTRY(digest, 2),
	ENTRY(clock, 1), ENTRY(sleep, 1), ENTRY(evaluate, 1), ENTRY(runJobs, 0),
};

static JSValue run_function, fail_function;

EXPORT(boot) int boot(void) {
	start_libc();
	JSRuntime *runtime = JS_NewRuntime();
	JS_SetMaxStackSize(runtime, STACK_SIZE - 128 * 1024);
	context = JS_NewContext(runtime);
	host = JS_NewObject(context);
	JS_SetPropertyFunctionList(context, host, natives, countof(natives));

	// The scripts are one function's body, so that a program cannot name their variables.
	// Their empty file name keeps them out of stack traces.
	size_t size;
	char *scripts = read_field(FIELD_CODE, &size), *source = malloc(size + 64);
	size = sprintf(source, "(function (host) { 'use strict'; %s\n})", scripts);
	JSValue setup = JS_Eval(context, source, size, "", JS_EVAL_TYPE_GLOBAL);
	free(source);
	js_free(context, scripts);
	if (JS_IsException(setup) || JS_IsException(JS_Call(context, setup, JS_UNDEFINED, 1, &host))) {
		const char *message = JS_ToCStringLen(context, &size, JS_GetException(context));
		host_write(STREAM_MESSAGE, message, size);
		return STATUS_EXCEPTION;
	}
	run_function = JS_GetPropertyStr(context, host, "run");
	fail_function = JS_GetPropertyStr(context, host, "fail");
	JS_SetHostPromiseRejectionTracker(runtime, track_rejection, NULL);

	// A collection writes to every object, and so copies every page of the snapshot. Spare short calls that.
	JS_RunGC(runtime);
	JS_SetGCThreshold(runtime, runtime->malloc_state.malloc_size + 1024 * 1024);
	return STATUS_OK;
}

EXPORT(run) int run(void) {
	fill_random(&context->random_state, sizeof context->random_state);
	context->random_state |= 1;
	JSValue status = JS_Call(context, run_function, JS_UNDEFINED, 0, NULL);
	if (JS_IsException(status)) {
		// Caught here, because JavaScript cannot catch a lack of memory.
		JSValue error = JS_GetException(context);
		JS_ClearUncatchableError(context, error);
		status = JS_Call(context, fail_function, JS_UNDEFINED, 1, &error);
	}
	return JS_IsException(status) ? STATUS_BROKEN : integer(status);
}
