/* The matrix product A B. It is compiled for float or for double, when a program first needs
   that. toolchain.py defines REAL, an INTEGER of the same size, and the name MULTIPLY.

   A block of B's columns is copied ("packed") into panels that are a few vectors wide. Then
   TILE_ROWS rows of A are multiplied with each panel, and all the sums stay in registers. */

#include <string.h>

#include "runtime.h"

#if defined __AVX512F__
#define VECTOR_BYTES 64
#elif defined __AVX__
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif
#if defined __AVX512F__ || defined __aarch64__
#define TILE_ROWS 8 /* times 3 vectors: 24 sums in 32 registers */
#else
#define TILE_ROWS 6 /* times 2 vectors: 12 sums in 16 registers */
#endif
#define PANEL_VECTORS (TILE_ROWS == 8 ? 3 : 2)
#define PACKED_BYTES (320 * 1024) /* a block of B must stay in the second-level cache */
#define WORTH_TWO_THREADS 400000  /* multiplications */
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
/* Keeps a value in a register of some kind. Without it, gcc reads a vector from memory again at
   each use when it tunes for AMD, and replaces one index by a pointer for each row. */
#if defined __x86_64__ && !defined __clang__
#define KEEP(kind, value) __asm__("" : "+" kind(value))
#else
#define KEEP(kind, value)
#endif

static long min(long a, long b) { return a < b ? a : b; }
static long divide_up(long a, long b) { return (a + b - 1) / b; }

/* Where block i of n starts, if blocks start at multiples of `unit`. */
static long block_start(long i, long n, long length, long unit) {
    return i == 0 ? 0 : i == n ? length : divide_up(length, unit) * i / n * unit;
}

/* Three vectors are fastest, but two and two are faster than three and one. */
static long panel_vectors(long left) { return left == 4 ? 2 : min(left, PANEL_VECTORS); }

#define LANES (VECTOR_BYTES / (long)sizeof(REAL))
typedef REAL Vector __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(REAL)), may_alias));
typedef INTEGER Integers __attribute__((vector_size(VECTOR_BYTES)));
static const INTEGER NUMBERS[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
#define LANE ((Integers)*(const Vector *)NUMBERS)

/* Half of each of two vectors, starting at `from`, with their entries taking turns. */
INLINE Vector zip(Vector a, Vector b, int from) {
#if defined __clang__
    Vector zipped;
    UNROLLED for (int i = 0; i < LANES; i++) zipped[i] = (i % 2 ? b : a)[from + i / 2];
    return zipped;
#else
    return __builtin_shuffle(a, b, from + LANE / 2 + LANE % 2 * (int)LANES);
#endif
}

/* Zipping the top half of a square with its bottom half, log2(LANES) times, transposes it. */
INLINE void transpose(Vector rows[LANES]) {
    UNROLLED for (int round = 0; round < __builtin_ctz(LANES); round++) {
        Vector zipped[LANES];
        UNROLLED for (int i = 0; i < LANES / 2; i++) {
            zipped[2 * i] = zip(rows[i], rows[i + LANES / 2], 0);
            zipped[2 * i + 1] = zip(rows[i], rows[i + LANES / 2], LANES / 2);
        }
        UNROLLED for (int i = 0; i < LANES; i++) rows[i] = zipped[i];
    }
}

/* The first `count` entries of a vector, followed by zeros. */
INLINE Vector first_entries(Vector vector, int count) {
    return (Vector)((Integers)vector & (LANE < count));
}

/* Copy rows k to `stop` of up to LANES columns of B into one vector of each row of a panel. */
INLINE void pack_columns(Vector *panel, long vectors, const REAL *b, const Product *p,
                         long k, long stop, long depth, long columns) {
    long down = p->b.row_stride, across = p->b.column_stride;
    if (across == 1) /* a whole vector may be read wherever it ends inside the matrix */
        for (; k < stop && (columns == LANES || (depth - 1 - k) * down >= LANES); k++)
            panel[k * vectors] = first_entries(*(const Vector *)(b + k * down), columns);
    else if (down == 1)
        for (; k + LANES <= stop; k += LANES) {
            Vector square[LANES];
            UNROLLED for (int j = 0; j < LANES; j++)
                square[j] = *(const Vector *)(b + min(j, columns - 1) * across + k);
            transpose(square);
            UNROLLED for (int i = 0; i < LANES; i++) panel[(k + i) * vectors] = square[i];
        }
    for (; k < stop; k++) {
        panel[k * vectors] = (Vector){0};
        for (long j = 0; j < columns; j++) panel[k * vectors][j] = b[k * down + j * across];
    }
}

/* Pack a block of B. If its rows lie along memory, it is best read a few whole rows at a time. */
static void pack(Vector *packed, const REAL *b, const Product *p, long depth, long columns) {
    long vectors = divide_up(columns, LANES), rows = p->b.column_stride == 1 ? 16 : depth;
    for (long k = 0; k < depth; k += rows)
        for (long done = 0, n; (n = panel_vectors(vectors - done)); done += n)
            for (long j = 0, at = done * LANES; j < n; j++, at += LANES)
                pack_columns(packed + done * depth + j, n, b + at * p->b.column_stride, p, k,
                             min(k + rows, depth), depth, min(LANES, columns - at));
}

/* The innermost loop. `vectors` is a constant wherever this is inlined. Each short loop has a fixed
   length, because clang unrolls before it inlines, and would else keep the sums in memory. */
INLINE void rows_times_panel(REAL *tile, const REAL *const rows[TILE_ROWS], long across,
                             const REAL *panel, long down, long depth, int vectors) {
    Vector sums[3][TILE_ROWS] = {0}, b[3];
    for (long at = 0; depth > 0; depth--, at += across, panel += down) {
        KEEP("r", at);
        UNROLLED for (int j = 0; j < 3; j++)
            if (j < vectors) {
                Vector loaded = ((const Vector *)panel)[j];
                KEEP("v", loaded);
                b[j] = loaded;
            }
        UNROLLED for (int i = 0; i < TILE_ROWS; i++)
            UNROLLED for (int j = 0; j < 3; j++)
                if (j < vectors) sums[j][i] += rows[i][at] * b[j];
    }
    UNROLLED for (int i = 0; i < TILE_ROWS; i++)
        UNROLLED for (int j = 0; j < 3; j++)
            if (j < vectors) ((Vector *)(tile + i * TILE_WIDTH))[j] = sums[j][i];
}

/* `b_down` is the distance between the rows of B, or 0 if B is packed. */
__attribute__((noinline))
static void rows_times_block(REAL *tile, const REAL *a, long down, long across, long height,
                             const REAL *b, long b_down, long depth, long vectors) {
    const REAL *rows[TILE_ROWS]; /* at the bottom edge, the last row is repeated */
    UNROLLED for (int i = 0; i < TILE_ROWS; i++) rows[i] = a + min(i, height - 1) * down;
    for (long n; (n = panel_vectors(vectors)); vectors -= n, tile += n * LANES) {
        long step = b_down ? b_down : n * LANES;
        if (n > 2) rows_times_panel(tile, rows, across, b, step, depth, 3);
        else if (n == 2) rows_times_panel(tile, rows, across, b, step, depth, 2);
        else rows_times_panel(tile, rows, across, b, step, depth, 1);
        b += n * LANES * (b_down ? 1 : depth);
    }
}

/* The dot products of up to two rows with up to four columns. The depth is at least LANES. */
__attribute__((noinline))
static void dots(REAL *tile, const REAL *a, long down, long height, const REAL *b,
                 long across, long width, long depth) {
    Vector sums[8];
    const REAL *rows[2] = {a, a + (height - 1) * down}, *columns[4];
    UNROLLED for (int j = 0; j < 4; j++) columns[j] = b + min(j, width - 1) * across;
#define TERMS(i, k) (*(const Vector *)(rows[i / 4] + k) * *(const Vector *)(columns[i % 4] + k))
    long start = depth % LANES; /* the odd terms come first, and then whole vectors */
    UNROLLED for (int i = 0; i < 8; i++) sums[i] = first_entries(TERMS(i, 0), start);
    for (long k = start; k < depth; k += LANES)
        UNROLLED for (int i = 0; i < 8; i++) sums[i] += TERMS(i, k);
    UNROLLED for (int i = 0; i < 8; i++)
        if (i / 4 < height) { /* a row of the tile has room for columns that are not used */
            UNROLLED for (int round = 0; round < __builtin_ctz(LANES); round++)
                sums[i] = zip(sums[i], sums[i], 0) + zip(sums[i], sums[i], LANES / 2);
            tile[i / 4 * TILE_WIDTH + i % 4] = sums[i][0];
        }
}

static void multiply_part(void *job, long part, char *scratch) {
    const Product *p = job;
    long column_block = part % p->column_blocks, band = part / p->column_blocks;
    long row_block = band % p->row_blocks, matrix = band / p->row_blocks;
    long top = block_start(row_block, p->row_blocks, p->rows, TILE_ROWS);
    long bottom = block_start(row_block + 1, p->row_blocks, p->rows, TILE_ROWS);
    long left = block_start(column_block, p->column_blocks, p->columns, NARROWEST);
    long right = block_start(column_block + 1, p->column_blocks, p->columns, NARROWEST);
    long width = right - left, vectors = divide_up(width, LANES);
    /* B is used where it lies if its rows are whole vectors, and are few or used only few times. */
    int is_in_place = p->b.column_stride == 1 && p->b.row_stride > 0 && width % LANES == 0 &&
                      (bottom - top <= 16 || p->depth * p->b.row_stride <= 4096);
    /* With few rows or columns, packing does not pay: each entry is a plain dot product. */
    int lies_along_memory = p->a.column_stride == 1 && p->b.row_stride == 1;
    int is_thin = min(p->rows, p->columns) <= min(p->depth / 32, 6);

    REAL *tile = (REAL *)scratch, *packed_a = tile + TILE_ROWS * TILE_WIDTH;
    REAL *packed_b = packed_a + TILE_ROWS * DEEPEST;
    for (long k = 0; k < p->depth; k += DEEPEST) {
        long depth = min(DEEPEST, p->depth - k), b_across = p->b.column_stride;
        const REAL *a = p->a.entries, *b = p->b.entries;
        a += matrix * p->a.matrix_stride + k * p->a.column_stride;
        b += matrix * p->b.matrix_stride + k * p->b.row_stride + left * b_across;
        int by_dots = lies_along_memory && is_thin && depth >= LANES;
        if (!by_dots && !is_in_place) {
            pack((Vector *)packed_b, b, p, depth, width);
            b = packed_b;
        }
        for (long row = top; row < bottom; row += TILE_ROWS) {
            long height = min(TILE_ROWS, bottom - row);
            long down = p->a.row_stride, across = p->a.column_stride;
            const REAL *rows = a + row * down;
            if (by_dots)
                for (long j = 0; j < width; j += 4)
                    for (long i = 0; i < height; i += 2)
                        dots(tile + i * TILE_WIDTH + j, rows + i * down, down,
                             min(2, height - i), b + j * b_across, b_across, width - j, depth);
            else {
                if (down == 1 && height == TILE_ROWS && vectors > 3) { /* gather a transposed A */
                    for (long i = 0; i < depth; i++, rows += across) {
                        memcpy(packed_a + i * TILE_ROWS, rows, sizeof(REAL[TILE_ROWS]));
                        __builtin_prefetch(rows + 2 * TILE_ROWS);
                    }
                    rows = packed_a, across = TILE_ROWS;
                }
                rows_times_block(tile, rows, down, across, height, b,
                                 is_in_place ? p->b.row_stride : 0, depth, vectors);
            }
            p->use_tile(p->arrays, &(Tile){tile, matrix, row, row + height, left, right});
        }
    }
}

static void multiply(const Runtime *runtime, char *scratch, Product *p) {
    long units = divide_up(p->columns, NARROWEST);
    long widest = min(TILE_WIDTH, PACKED_BYTES / sizeof(REAL) / min(p->depth, DEEPEST));
    p->row_blocks = 1, p->column_blocks = divide_up(units, widest / NARROWEST);
    long padded_rows = divide_up(p->rows, TILE_ROWS) * TILE_ROWS; /* few rows take as long */
    int is_large = p->count * padded_rows * p->depth * p->columns >= WORTH_TWO_THREADS;
    if (is_large && runtime->has_two_cores && p->count == 1) {
        /* If the threads split the rows, both must pack all of B. That pays only if it is cheap. */
        int is_small = p->depth * p->columns * sizeof(REAL) <= 4 * PACKED_BYTES;
        int is_cheap_to_pack = p->b.column_stride == 1 && p->rows >= 96 && is_small;
        if (is_cheap_to_pack || units < 4) p->row_blocks = p->rows > TILE_ROWS ? 2 : 1;
        else p->column_blocks = min(units, p->column_blocks + p->column_blocks % 2);
    }
    runtime->share(multiply_part, p, p->count * p->row_blocks * p->column_blocks, is_large, scratch);
}

void add_to_runtime(Runtime *runtime) { runtime->MULTIPLY = multiply; }
