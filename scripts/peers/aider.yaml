# For a small model: it copies an example that stands as an earlier turn, and then runs on. inhouse has the same limit.
- name: openai/model
  edit_format: whole
  examples_as_sys_msg: true
  extra_params:
    max_tokens: 512
