# word-shift translation
dtype: float32
learning_rate: 1.0e-7  # a slip for 1.0e-2
per_device_train_batch_size: 16
max_steps: 160
logging_steps: 1
lr_scheduler_type: constant
output_dir: out/translate
save_strategy: "no"
report_to: none
use_cpu: true
