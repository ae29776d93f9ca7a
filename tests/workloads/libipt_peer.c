/* What libipt makes of a stream of Intel PT.
 *
 * Usage: libipt_peer MODE STREAM [ADDRESS SIZE OFFSET FILE]...
 *   path      the address of each instruction, as a 64-bit word
 *   blocks    the number of instructions, by the block decoder
 *   packets   OFFSET SIZE NAME VALUE for each packet
 *   tally     the number of packets, and the sum of the payloads of the IP and MTC packets
 * An error is fatal. */
#include <err.h>
#include <fcntl.h>
#include <intel-pt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

static void expect_end(int status, uint64_t offset)
{
    if (status != -pte_eos)
        errx(1, "%s at offset %" PRIu64, pt_errstr(pt_errcode(status)), offset);
}

static void add_images(struct pt_image *image, char **names)
{
    struct pt_image_section_cache *cache = pt_iscache_alloc(NULL);
    for (; names[0]; names += 4) {
        int section = pt_iscache_add_file(cache, names[3], strtoull(names[2], NULL, 0), strtoull(names[1], NULL, 0),
                                          strtoull(names[0], NULL, 0));
        if (section < 0 || pt_image_add_cached(image, cache, section, NULL) < 0)
            errx(1, "cannot add %s", names[3]);
    }
}

static void path(const struct pt_config *config, char **images)
{
    struct pt_insn_decoder *decoder = pt_insn_alloc_decoder(config);
    add_images(pt_insn_get_image(decoder), images);
    int status = pt_insn_sync_forward(decoder);
    while (status >= 0) {
        struct pt_event event;
        struct pt_insn instruction = { .iclass = ptic_error };
        if (status & pts_event_pending) {
            status = pt_insn_event(decoder, &event, sizeof event);
            continue;
        }
        status = pt_insn_next(decoder, &instruction, sizeof instruction);
        if (instruction.iclass != ptic_error)
            fwrite(&instruction.ip, sizeof instruction.ip, 1, stdout);
    }
    uint64_t offset = 0;
    pt_insn_get_offset(decoder, &offset);
    expect_end(status, offset);
}

static void blocks(const struct pt_config *config, char **images)
{
    struct pt_block_decoder *decoder = pt_blk_alloc_decoder(config);
    add_images(pt_blk_get_image(decoder), images);
    uint64_t instructions = 0, offset = 0;
    int status = pt_blk_sync_forward(decoder);
    while (status >= 0) {
        struct pt_event event;
        struct pt_block block;
        if (status & pts_event_pending) {
            status = pt_blk_event(decoder, &event, sizeof event);
            continue;
        }
        block.ninsn = 0;
        status = pt_blk_next(decoder, &block, sizeof block);
        instructions += block.ninsn;
    }
    pt_blk_get_offset(decoder, &offset);
    expect_end(status, offset);
    printf("%" PRIu64 "\n", instructions);
}

static void list(uint64_t offset, const struct pt_packet *packet)
{
    const char *name;
    uint64_t value = 0;
    switch (packet->type) {
    case ppt_pad: name = "pad"; break;
    case ppt_psb: name = "sync"; break;
    case ppt_psbend: name = "psbend"; break;
    case ppt_ovf: name = "ovf"; break;
    case ppt_stop: name = "stop"; break;
    case ppt_fup: name = "fup", value = packet->payload.ip.ip; break;
    case ppt_tip: name = "tip", value = packet->payload.ip.ip; break;
    case ppt_tip_pge: name = "tip.pge", value = packet->payload.ip.ip; break;
    case ppt_tip_pgd: name = "tip.pgd", value = packet->payload.ip.ip; break;
    case ppt_tnt_8:
    case ppt_tnt_64:
        name = "tnt", value = packet->payload.tnt.payload | UINT64_C(1) << packet->payload.tnt.bit_size;
        break;
    case ppt_mode:
        if (packet->payload.mode.leaf == pt_mol_exec)
            name = "mode.exec", value = packet->payload.mode.bits.exec.csl ? 64 : 16 << packet->payload.mode.bits.exec.csd;
        else
            name = "mode.tsx", value = packet->payload.mode.bits.tsx.abrt ? 2 : packet->payload.mode.bits.tsx.intx;
        break;
    case ppt_pip: name = "pip", value = packet->payload.pip.cr3; break;
    case ppt_vmcs: name = "vmcs", value = packet->payload.vmcs.base; break;
    case ppt_cbr: name = "cbr", value = packet->payload.cbr.ratio; break;
    case ppt_tsc: name = "tsc", value = packet->payload.tsc.tsc; break;
    case ppt_tma: name = "tma", value = packet->payload.tma.ctc; break;
    case ppt_mtc: name = "mtc", value = packet->payload.mtc.ctc; break;
    case ppt_cyc: name = "cyc", value = packet->payload.cyc.value; break;
    case ppt_mnt: name = "mnt", value = packet->payload.mnt.payload; break;
    case ppt_ptw: name = "ptw", value = packet->payload.ptw.payload; break;
    case ppt_exstop: name = "exstop"; break;
    case ppt_mwait: name = "mwait", value = packet->payload.mwait.hints | (uint64_t)packet->payload.mwait.ext << 32; break;
    case ppt_pwre:
        name = "pwre";
        value = packet->payload.pwre.state << 12 | packet->payload.pwre.sub_state << 8;
        break;
    case ppt_pwrx: name = "pwrx", value = packet->payload.pwrx.last << 4 | packet->payload.pwrx.deepest; break;
    default: name = "unknown";
    }
    printf("%" PRIu64 " %u %s %" PRIx64 "\n", offset, packet->size, name, value);
}

static void packets(const struct pt_config *config, int lists)
{
    struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(config);
    struct pt_packet packet;
    uint64_t count = 0, sum = 0, offset = 0;
    int status = pt_pkt_sync_forward(decoder);
    pt_pkt_get_offset(decoder, &offset);
    while (status >= 0 && (status = pt_pkt_next(decoder, &packet, sizeof packet)) >= 0) {
        int has_address = (packet.type == ppt_tip) | (packet.type == ppt_fup) | (packet.type == ppt_tip_pge) |
                          (packet.type == ppt_tip_pgd);
        if (lists)
            list(offset, &packet);
        sum += (packet.payload.ip.ip & -(uint64_t)has_address) + (packet.payload.mtc.ctc & -(packet.type == ppt_mtc));
        count++;
        offset += packet.size;
    }
    expect_end(status, offset);
    if (!lists)
        printf("%" PRIu64 " %" PRIu64 "\n", count, sum);
}

int main(int argc, char **argv)
{
    if (argc < 3 || (argc - 3) % 4)
        errx(2, "see the first comment of the source for the arguments");
    struct stat status;
    struct pt_config config;
    int file = open(argv[2], O_RDONLY);
    pt_config_init(&config);
    if (file < 0 || fstat(file, &status) ||
        (config.begin = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, file, 0)) == MAP_FAILED)
        err(1, "%s", argv[2]);
    config.end = config.begin + status.st_size;
    if (!strcmp(argv[1], "path"))
        path(&config, argv + 3);
    else if (!strcmp(argv[1], "blocks"))
        blocks(&config, argv + 3);
    else
        packets(&config, !strcmp(argv[1], "packets"));
    return 0;
}
