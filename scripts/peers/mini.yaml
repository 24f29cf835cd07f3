# For a small model: a short prompt with one example, any fence, and short replies and results.
# It tends to repeat a command without end, so it is stopped early enough for its work to be graded.
agent:
  system_template: |
    You do tasks in a project by running shell commands. Each reply is exactly one command in a bash block, like this:

    ```bash
    sed -i 's/old/new/' notes.txt
    ```

    When the task is done, reply with:

    ```bash
    echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT
    ```
  instance_template: "{{task}}\n\nReply with just one shell command, in a bash block."
  step_limit: 6
model:
  action_regex: "```\\w*\\s*\\n(.*?)\\n```"
  format_error_template: Reply with exactly one command in a bash block.
  observation_template: "Exit status {{output.returncode}}.\n{{output.output[-800:]}}"
  model_kwargs:
    temperature: 0
    max_tokens: 200
