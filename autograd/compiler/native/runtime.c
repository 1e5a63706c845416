/* The library that all generated programs share: the way in from Python, the way back to NumPy
   and the second thread. It is compiled once for each machine. */

#define _GNU_SOURCE
#include <string.h>

#include "runtime.h"
#include "threads.h"

/* A few functions of Python's stable interface, declared here so that Python.h is not needed. */
typedef struct PyObject PyObject;
typedef struct {
    void *buf;
    PyObject *obj;
    ptrdiff_t len, itemsize;
    int readonly, ndim;
    void *format, *shape, *strides, *suboffsets, *internal;
} Py_buffer;
PyObject *PyTuple_GetItem(PyObject *, ptrdiff_t), *PyObject_CallFunction(PyObject *, char *, ...);
int PyObject_GetBuffer(PyObject *, Py_buffer *, int must_be_writable);
void PyBuffer_Release(Py_buffer *), PyErr_Clear(void), Py_DecRef(PyObject *);
void *PyEval_SaveThread(void), PyEval_RestoreThread(void *);
ptrdiff_t PyTuple_Size(PyObject *);

struct Call {
    PyObject *arguments, *callback;
    void *python_thread;
};

static int run_in_numpy(Call *call, int step) {
    PyEval_RestoreThread(call->python_thread);
    PyObject *result = PyObject_CallFunction(call->callback, "iO", step, call->arguments);
    Py_DecRef(result);
    call->python_thread = PyEval_SaveThread();
    return result == NULL;
}

Runtime runtime = {run_in_numpy, share}; /* product.c adds the products */

/* What the program expects of one argument. library.py makes a table of these. */
typedef struct {
    int64_t bytes, is_written;
} Argument;

/* Where an array starts, or NULL unless it is one aligned block of the right size. */
static void *address_of(PyObject *array, const Argument *wanted) {
    Py_buffer buffer;
    if (PyObject_GetBuffer(array, &buffer, wanted->is_written)) {
        PyErr_Clear();
        return NULL;
    }
    int is_aligned = !((uintptr_t)buffer.buf & (buffer.itemsize - 1)) || buffer.len == 0;
    void *address = is_aligned && buffer.len == wanted->bytes ? buffer.buf : NULL;
    PyBuffer_Release(&buffer); /* the tuple of arguments keeps the array alive */
    return address;
}

/* Run a program on a tuple of its arguments, followed by the function that runs NumPy steps.
   Returns 1, having done nothing, if some argument must be copied first. */
int call_program(Program *program, const Argument *table, PyObject *arguments) {
    int count = PyTuple_Size(arguments) - 1;
    void *addresses[count];
    for (int i = 0; i < count; i++)
        if (!(addresses[i] = address_of(PyTuple_GetItem(arguments, i), &table[i]))) return 1;
    Call call = {arguments, PyTuple_GetItem(arguments, count)};
    call.python_thread = PyEval_SaveThread();
    program(addresses, &runtime, &call);
    PyEval_RestoreThread(call.python_thread);
    return 0;
}

void start_runtime(int cores) {
    runtime.has_two_cores = cores > 1;
    pthread_atfork(NULL, NULL, forget_helper);
}
