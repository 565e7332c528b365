"""Our chat template: ChatML, with tool schemas in the system turn, and calls and results as tagged JSON."""

MARKERS = ("<|im_start|>", "<|im_end|>")

CHATML = r"""
{%- set merged = tools and messages[0]['role'] == 'system' %}
{%- if tools %}
    {{- '<|im_start|>system\n' }}
    {%- if merged %}{{ messages[0]['content'] + '\n\n' }}{% endif %}
    {{- '<tools>\n' }}
    {%- for tool in tools %}{{ tool | tojson + '\n' }}{% endfor %}
    {{- '</tools><|im_end|>\n' }}
{%- endif %}
{%- for message in (messages[1:] if merged else messages) %}
    {{- '<|im_start|>' + message['role'] + '\n' }}
    {%- if message['role'] == 'assistant' %}
        {%- generation %}
            {{- message['content'] or '' }}
            {%- if 'tool_calls' in message and message['tool_calls'] %}
                {%- for call in message['tool_calls'] %}
                    {%- set function = call['function'] or call %}
                    {%- set arguments = function['arguments'] or {} %}
                    {%- if message['content'] or not loop.first %}{{ '\n' }}{% endif %}
                    {{- '<tool_call>\n{"name": ' + function['name'] | tojson + ', "arguments": ' }}
                    {{- arguments if arguments is string else arguments | tojson }}
                    {{- '}\n</tool_call>' }}
                {%- endfor %}
            {%- endif %}
            {{- '<|im_end|>' }}
        {%- endgeneration %}
        {{- '\n' }}
    {%- else %}
        {{- (message['content'] or '') + '<|im_end|>\n' }}
    {%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}
""".lstrip()
