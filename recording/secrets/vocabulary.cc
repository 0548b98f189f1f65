#include "recording/secrets/vocabulary.h"

#include <algorithm>
#include <array>
#include <cstddef>

namespace whoholds::recording {
namespace {

// In the alphabet's order. One text, and not an array, which the loader would have to relocate.
constexpr std::string_view kWords = R"(
accelerate act activation adafactor adagrad adam adamw adapter add address after again ai albert
alexnet all allenai alloc allocated allocator alpaca alpha also always amd amp an and any app append
apply are arena arg argument arm array arrow as ascii async at attention attn audio auto avg awq
backbone backend backward bad bart base bash batch batches batchnorm be beam before bench benchmark
bert best beta bf bfloat bgr bias bicubic big bigscience bilinear bin binary bit blob block bloom bn
body bool both bottleneck bottom box branch buf buffer build busy but by byte bytearray bzip cache
cached call can case cased cast causal cell channel char chat check checkpoint child chunk cifar
ckpt clang class classification classifier clean cleanup clear client clip clone close cls cmake cmd
coco code coder col collect collected collector column community compare compile complex compute
concat conda conditional config constant consumer content context conv convert convnext convolution
copied copies copy core cosine count counter cpu create cross csv cuda cudnn culprit current cycle
dash data database dataset ddp deberta debug decode decoder deconv deepseek deepspeed default deit
delete demo dense densenet depth detach detection dev device dict did diffusers diffusion dim
dimension dino dir disk distil distilbert distilgpt distributed do doc docker does done double down
download downsample drop dropout dtype dump duplicate dynamic dynamo each eager echo efficientnet
electra element eleuther elif else ema emb embed embedding empty encode encoder end engine entry env
epoch error esac eval evaluation event every example exec executor exit exp experiment expert export
extract facebook fail failed fake falcon false fast fault fc feat feature fetch ffn fi field file
fill filter find finetune first fix fixed flan flash flax float flush flux folder for fork
forkserver format forward fp frame free freed from fsdp full function fused future gamma garbage
gate gcc gelu gemma generate generation get ggml gguf git global gloo glue good google gpt gptq gpu
grad gradient granite graph gray greedy group gru gunicorn gzip had half handle handler has have hdf
head header heap height held here hf hidden high history hold holder home hook host how html http
https hub huge huggingface id idle idx if ignore image imagenet imdb img import in inception index
inductor infer inference info init inner input install instance instruct int into ipykernel ipython
is it item iter its jax job join jpeg json jupyter keep kept keras kernel key label lambda lang
language large last later latest latin launch launcher layer layernorm lazy leak leaked left length
less level lib library lightning line linear link linux lion list little llama llava lm ln load
loaded loader loading local localhost lock log logit long loop lora loss low lstm lzma main make
mamba manager map mapped mask masked master matrix max may mean medium mem memory merge message meta
metadata method metric micro microsoft min mini mistral mistralai mixed mixtral mlp mmap mnist
mobilenet mode model module moe momentum monitor more most move mpi mpirun mps multilingual
multiprocessing must name nano native nccl nearest neck neo neox net never new next nf nil ninja no
node noise nolint none noqa norm normal not note notebook now npy npz null num number numpy nvidia
object of off offset ok old olmo on once one only onnx onto open openai opt optim optimizer option
or original other out outer output own owner pack package padding page pandas parallel param
parameter parent parquet parse part patch path payload peak peft per phi pickle pin pinned pip pipe
pipeline pixel plain png point policy pool port pos position posix post powershell pragma pre
precision pred predict prepare pretrain pretrained print printf private proc process producer
profile proj projection prompt public pull push put pytest pythia python pytorch qkv qlora quant
quantized query queue quiet qwen random range rank raw read reader reading real record reduce ref
reference regression release relu remote remove report request res reset resident residual resize
resnet resnext resource response restore result resume retain retained return reward rgb rgba right
rmsprop rnn roberta rocm rope row run runner running safe safetensors sam same sample save saved
saving sbatch scale scan scheduler schema scipy score scratch script sdpa sdxl search second seed
segment segmentation self send sentence seq sequence serve server service session set setting sgd
shape shard shared short should show shuffle siglip sigmoid signal silu size skip sklearn sleep
slice slot slow small smol so softmax sort source spawn spec speech split squad src srun stabilityai
stable stack stage start state static stats status std stderr stdin stdout stem step still stop
store str stream strict string struct student sub sum summarization swin sync system table tanh tar
target task tcp teacher temp tensor tensorboard tensorflow test text tf than that the then there
these third this thread three threshold time timm tiny tmp to todo token tokenizer toml too top
torch torchrun total tpu trace tracker train trainer training transform transformer transformers
translation transpose tree triton true tune tuple turbo twice two type udp uint uncased unet uniform
unit unittest unix unsafe unset unsloth until up update upload upsample use used usr utf util
uvicorn vae val valid validate validation value var variable vec vector verbose version vgg via
video view vision vit vllm vocab wait wandb warm warmup warning was watch wav we weight were what
when while whisper whole why width wiki wikitext will win window windows with work worker workspace
would write writer writing xl xlm xml xpu xxl yaml yes yolo yolov zero zip zsh zstd
)";

constexpr bool WordsAreInOrder() {
  std::string_view last;
  for (size_t begin = 1, end = 1; end < kWords.size(); ++end) {
    if (kWords[end] > ' ') continue;
    const std::string_view word = kWords.substr(begin, end - begin);
    if (word <= last) return false;
    last = word;
    begin = end + 1;
  }
  return true;
}
static_assert(WordsAreInOrder());

bool IsListed(std::string_view wanted) {
  size_t low = 1;
  for (size_t high = kWords.size(); low < high;) {
    size_t begin = (low + high) / 2;
    while (kWords[begin - 1] > ' ') --begin;
    size_t end = begin;
    while (kWords[end] > ' ') ++end;
    const int order = wanted.compare(kWords.substr(begin, end - begin));
    if (order == 0) return true;
    if (order < 0) {
      high = begin;
    } else {
      low = end + 1;
    }
  }
  return false;
}

}  // namespace

bool IsCommonWord(std::string_view word) {
  std::array<char, 24> letters{};
  if (word.size() < 2 || word.size() > letters.size()) return false;
  std::ranges::transform(word, letters.begin(), [](char c) { return static_cast<char>(c | 0x20); });
  const std::string_view lower(letters.data(), word.size());
  return IsListed(lower) || (lower.ends_with('s') && IsListed(lower.substr(0, lower.size() - 1)));
}

}  // namespace whoholds::recording
