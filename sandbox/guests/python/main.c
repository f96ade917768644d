// Starts CPython, and hands each call to run() in runner.py.
#include <Python.h>

#include "host.h"

void mount_files(void);

static PyObject *run_function;

static PyObject *read_field(int field) {
	size_t size = host_size(field);
	PyObject *bytes = PyBytes_FromStringAndSize(NULL, size);
	if (bytes)
		host_read(field, 0, PyBytes_AS_STRING(bytes), size);
	return bytes;
}

static PyObject *module_read(PyObject *self, PyObject *args) {
	int field;
	return PyArg_ParseTuple(args, "i", &field) ? read_field(field) : NULL;
}

static PyObject *module_write(PyObject *self, PyObject *args) {
	int stream;
	Py_buffer data;
	if (!PyArg_ParseTuple(args, "iy*", &stream, &data))
		return NULL;
	host_write(stream, data.buf, data.len);
	PyBuffer_Release(&data);
	Py_RETURN_NONE;
}

// immortalize(object) stops CPython from counting references to it.
static PyObject *module_immortalize(PyObject *self, PyObject *object) {
	object->ob_refcnt = _Py_IMMORTAL_REFCNT;
	Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
	{"read", module_read, METH_VARARGS}, {"write", module_write, METH_VARARGS}, {"immortalize", module_immortalize, METH_O}, {0},
};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "_host", .m_methods = methods};

static PyObject *create_module(void) { return PyModule_Create(&module); }

EXPORT(boot) int boot(void) {
	mount_files();
	start_libc();
	PyImport_AppendInittab("_host", create_module);

	PyPreConfig early;
	PyPreConfig_InitIsolatedConfig(&early);
	early.utf8_mode = 1;
	if (PyStatus_Exception(Py_PreInitialize(&early)))
		return STATUS_BROKEN;

	PyConfig config;
	PyConfig_InitIsolatedConfig(&config);
	config.buffered_stdio = 0; // so that a call that is stopped keeps what it printed
	config.write_bytecode = 0;
	config.int_max_str_digits = 0; // the time limit does this limit's job
	config.module_search_paths_set = 1;
	PyWideStringList_Append(&config.module_search_paths, L"/lib/python3.13");
	PyConfig_SetString(&config, &config.home, L"/");
	PyStatus status = Py_InitializeFromConfig(&config);
	if (PyStatus_Exception(status))
		Py_ExitStatusException(status);

	PyObject *globals = PyModule_GetDict(PyImport_AddModule("_runner"));
	PyObject *code = Py_CompileString(PyBytes_AS_STRING(read_field(FIELD_CODE)), "<runner>", Py_file_input);
	if (!code || !PyEval_EvalCode(code, globals, globals)) {
		PyErr_Print();
		return STATUS_EXCEPTION;
	}
	run_function = Py_NewRef(PyDict_GetItemString(globals, "run"));
	return STATUS_OK;
}

EXPORT(run) int run(void) {
	PyObject *status = PyObject_CallNoArgs(run_function);
	return status ? PyLong_AsLong(status) : STATUS_BROKEN;
}
