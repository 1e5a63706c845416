/* What a generated program and the runtime library know about each other. */

#include <stddef.h>
#include <stdint.h>

typedef struct Call Call; /* one call of a compiled function */

/* A finished block of a matrix product. Its rows are TILE_WIDTH entries apart. */
#define TILE_WIDTH 400
typedef struct {
    const void *entries;
    long matrix, top, bottom, left, right;
} Tile;

/* A product is not stored. Each tile goes, while it is in the cache, to the loop that uses it. */
typedef void TileLoop(void **arrays, const Tile *tile);

typedef struct {
    const void *entries;
    long matrix_stride, row_stride, column_stride;
} Matrices;

/* `count` products of a (rows, depth) and a (depth, columns) matrix.
   Two promises: a sum of up to DEEPEST terms comes whole, in one tile, and a longer one in
   several tiles that must be added up; and up to NARROWEST columns are never split. */
#define DEEPEST 2048
#define NARROWEST 16
typedef struct {
    long count, rows, depth, columns;
    Matrices a, b;
    TileLoop *use_tile;
    void **arrays;
    long row_blocks, column_blocks; /* how product.c has cut it into parts */
} Product;

/* One part of a job that two threads share: a block of a product, or half of a loop. */
typedef void Work(void *job, long part, char *scratch);

typedef struct Runtime Runtime;
typedef void Multiply(const Runtime *, char *scratch, Product *);
struct Runtime {
    int (*run_in_numpy)(Call *, int step); /* not 0 if the step raised an exception */
    void (*share)(Work *, void *job, long parts, int is_large, char *scratch);
    int has_two_cores;
    Multiply *multiplyf, *multiply; /* as in math.h, a final f means float */
};

/* Each thread needs this much room for a product. The caller's is at the start of the workspace. */
#define SCRATCH_BYTES 524288

/* The arguments are the program's inputs, then its outputs, then its workspace. */
typedef void Program(void **arguments, const Runtime *, Call *);
