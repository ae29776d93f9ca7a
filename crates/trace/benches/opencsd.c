/* Counts the ranges and instructions of formatted ETMv4 trace with OpenCSD's library, which gets
 * its code from memory and prints nothing on the way.
 *
 * Usage: opencsd TRACE TRCTRACEIDR TRCCONFIGR TRCIDR0 TRCIDR1 TRCIDR2 [ADDRESS DUMP]...
 */
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <opencsd/c_api/opencsd_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

struct counts {
    uint64_t ranges, instructions;
};

static ocsd_datapath_resp_t count(const void *context, const ocsd_trc_index_t index, const uint8_t id,
                                  const ocsd_generic_trace_elem *element)
{
    struct counts *counts = (struct counts *)context;
    (void)index;
    (void)id;
    if (element->elem_type == OCSD_GEN_TRC_ELEM_INSTR_RANGE) {
        counts->ranges++;
        counts->instructions += element->num_instr_range;
    }
    return OCSD_RESP_CONT;
}

static const uint8_t *map(const char *path, uint32_t *size)
{
    struct stat status;
    int file = open(path, O_RDONLY);
    if (file < 0 || fstat(file, &status))
        err(1, "%s", path);
    void *bytes = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    if (bytes == MAP_FAILED)
        err(1, "%s", path);
    *size = status.st_size;
    return bytes;
}

static uint64_t number(const char *text)
{
    return strtoull(text, NULL, 0);
}

int main(int argc, char **argv)
{
    if (argc < 7 || argc % 2 == 0)
        errx(2, "see the first comment of the source for the arguments");
    ocsd_etmv4_cfg config = {
        .reg_traceidr = number(argv[2]),
        .reg_configr = number(argv[3]),
        .reg_idr0 = number(argv[4]),
        .reg_idr1 = number(argv[5]),
        .reg_idr2 = number(argv[6]),
        .arch_ver = ARCH_V8,
        .core_prof = profile_CortexA,
    };
    struct counts counts = { 0, 0 };
    unsigned char id;
    uint32_t size, used;

    dcd_tree_handle_t tree = ocsd_create_dcd_tree(OCSD_TRC_SRC_FRAME_FORMATTED, OCSD_DFRMTR_FRAME_MEM_ALIGN);
    if (!tree || ocsd_dt_create_decoder(tree, OCSD_BUILTIN_DCD_ETMV4I, OCSD_CREATE_FLG_FULL_DECODER, &config, &id) ||
        ocsd_dt_set_gen_elem_outfn(tree, count, &counts))
        errx(1, "cannot create the decoder");
    for (int next = 7; next < argc; next += 2) {
        const uint8_t *dump = map(argv[next + 1], &size);
        if (ocsd_dt_add_buffer_mem_acc(tree, number(argv[next]), OCSD_MEM_SPACE_ANY, dump, size))
            errx(1, "cannot add %s", argv[next + 1]);
    }

    const uint8_t *trace = map(argv[1], &size);
    for (uint32_t done = 0; done < size; done += used)
        if (!OCSD_DATA_RESP_IS_CONT(ocsd_dt_process_data(tree, OCSD_OP_DATA, done, size - done, trace + done, &used)))
            errx(1, "decoding failed after %" PRIu32 " bytes", done);
    ocsd_dt_process_data(tree, OCSD_OP_EOT, 0, 0, NULL, NULL);
    printf("%" PRIu64 " %" PRIu64 "\n", counts.ranges, counts.instructions);
    return 0;
}
