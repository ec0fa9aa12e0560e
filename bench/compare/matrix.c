/* The rows of `compare` that are loads of cancel-matrix, as a grid for each program. */
#include "bench/common/grid.h"
#include "bench/common/report.h"
#include "bench/common/terminal.h"
#include "bench/compare/compare.h"

/* Each of the numbers in `like`, as its median over `objects`. */
static void set_medians(json_t *like, const json_t *objects)
{
    const char *key;
    json_t *field;

    json_object_foreach(like, key, field) {
        json_t *others = allocated(json_array());
        struct samples samples = {0};
        const json_t *object;
        size_t i;

        json_array_foreach(objects, i, object) {
            json_array_append(others, json_object_get(object, key));
            if (json_is_number(json_object_get(object, key)))
                samples_add(&samples, report_number(object, key));
        }
        if (json_is_object(field))
            set_medians(field, others);
        else if (json_is_integer(field))
            json_integer_set(field, (json_int_t)samples_quantile(&samples, 0.5));
        samples_free(&samples);
        json_decref(others);
    }
}

static json_t *grid_of(const struct comparison *comparison, int runner, int64_t workers)
{
    json_t *grid = allocated(json_array());

    for (const struct row *row = comparison->rows; row < comparison->rows + comparison->row_count;
         row++) {
        if (!row->load || row->workers != workers || json_array_size(row->reports[runner]) == 0)
            continue;
        json_t *medians = allocated(json_deep_copy(json_array_get(row->reports[runner], 0)));
        set_medians(medians, row->reports[runner]);
        json_object_set_new(medians, "peer", json_string(runner_name(comparison, runner)));
        json_array_append_new(grid, medians);
    }
    return grid;
}

static void print_grid(FILE *stream, const struct comparison *comparison, int runner,
                       int64_t workers)
{
    json_t *grid = grid_of(comparison, runner, workers);
    const json_t *row;
    size_t i;

    json_array_foreach(grid, i, row)
        grid_print_row(stream, row, i == 0);
    grid_print_summary(stream, grid);
    json_decref(grid);
}

/* The rows of the first load have each number of workers once. */
void print_grids(FILE *stream, const struct comparison *comparison)
{
    const char *first_load = NULL;

    for (const struct row *row = comparison->rows; row < comparison->rows + comparison->row_count;
         row++) {
        first_load = first_load ? first_load : row->load;
        for (int runner = 0; row->load && row->load == first_load && runner < comparison->peers_end;
             runner++)
            print_grid(stream, comparison, runner, row->workers);
    }
}

bool plot_grids(const struct comparison *comparison, const char *path)
{
    json_t *grids[MOST_RUNNERS] = {0};
    size_t count = 0;

    for (int runner = 0; runner < comparison->peers_end; runner++) {
        json_t *grid = grid_of(comparison, runner, comparison->rows[0].workers);

        if (json_array_size(grid) > 0)
            grids[count++] = grid;
        else
            json_decref(grid);
    }
    bool drawn = grid_draw(grids, count, path);
    for (size_t i = 0; i < count; i++)
        json_decref(grids[i]);
    return drawn;
}
