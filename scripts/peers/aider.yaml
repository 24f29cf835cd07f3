# For a small model: it would copy a reminder that ends the user's turn. inhouse has the same limit on a reply.
- name: openai/model
  edit_format: whole
  reminder: sys
  extra_params:
    max_tokens: 512
