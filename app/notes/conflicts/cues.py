"""The words by which statements are compared, in English and Chinese."""

import re


def _either(english: str, chinese: str) -> re.Pattern[str]:
    """A pattern for any of these words, which spaces separate. In the English ones, `_` stands for a space."""
    words = "|".join(word.replace("_", " ") for word in english.split())
    return re.compile(rf"(?<![a-z])(?:{words})(?![a-z])|{'|'.join(chinese.split())}")


NEGATION = _either(
    r"no_longer not_any_?more [a-z]+n't(?!_wait) cannot not(?!_only|_just) never no none stopped quit gave_up "
    r"given_up cancell?ed "
    r"called_off unsubscribed ended dropped_out left(?=_the) nobody neither without removed back(?:ed)?_out no_more",
    r"不再 再也不 从来不 从不 并不 没有 无法 不用 不(?![错少过仅但同管断]) 没 未(?!来) 戒[掉了]? 取消 停止 终止 放弃 "
    r"退出 解除 停[了掉] 收回 撤销 移除 下线 卖[了掉]",
)
# Each says that something used to be otherwise.
CHANGE = _either(
    r"no_longer any_?more now(?:adays)? these_days instead actually turns_out from_now_on stopped quit gave_up "
    r"given_up "
    r"cancell?ed called_off moved (?:pushed|brought|shifted|bumped)_(?:back|forward|out|to) changed switched "
    r"rescheduled rebooked postponed delayed slipped extended raised increased reduced lowered updated upgraded "
    r"renamed replaced revised corrected took_over taken_over reassigned relocated went_(?:up|down) rose risen grew "
    r"grown dropped cut_to "
    r"delay new_(?:time|date|hours|price|number|address|deadline) the_new renewed promoted finally? "
    r"(?:earlier|later)_than (?:down|up)_to migrated removed",
    r"不再 再也 现在 如今 以后 其实 已经 改(?:[到为成在用了])? 换(?:[到为成了]) 挪到? 推迟到? 延期到? 延后到? "
    r"延长到? 提前到? "
    r"顺延到? [上下]调到? 调整?[到为成] 涨[到了] 降[到了] 升级?到 [增加减少缩短]{2}到 变[成为更] 搬[到去家回] "
    r"接[手任替] "
    r"戒[掉了] 取消 终止 新的 续[费约签过] 扩[容到] [加减提砍缩]到 才能? 起, 重新 [延迁转]到 改签 放宽 最终 最后决定 "
    r"跳槽 收回 彻底",
)
# Each says that the statement adds to another.
ADDITION = _either("also too another as_well additionally", "还[有养会喜要在学买]? (?<!再)也 另外 又")
# Words that carry no part of what is stated.
FILLER = _either(
    r"the_user's the_user user's user currently current still really always usually already(?!') will would "
    r"(?:scheduled|planned|set|slated)(?=_(?:for|on|at|to)) o'clock euros? dollars? pounds? yuan",
    r"用户 目前 当前 一直 总是 仍然 依然 平时 [定安排]{1,2}[在于为到] 已 非常 特别 任何 一[个只台位名套辆份] 块钱 "
    r"元(?!旦)",
)
# Stems and characters that many subjects have in common. Sharing them does not show that two are the same.
_GENERIC_STEMS = "start begin end due use work go get take make time date day new spend leav come team servic releas"
GENERIC = frozenset([*_GENERIC_STEMS.split(), "last", "week", *"公司开始到期时间上班结束安排计划发布"])
# Whom a statement is about. Two that differ in these are about different people or things.
PERSON = _either(
    r"wife husband partner (?:girl|boy)?friend mother father mom mum dad sister brother son daughter cousin uncle aunt "
    r"nephew niece grand(?:mother|father|ma|pa) roommate colleague coworker boss neighbou?r older younger",
    r"老婆 妻子 老公 丈夫 [男女]?朋友 妈 爸 [母父]亲 岳[父母] 婆婆 公公 爷爷 奶奶 外[公婆] 哥 姐 弟 妹 [大小]?儿子 "
    r"[大小]?女儿 "
    r"室友 同事 邻居",
)
SURNAMES = (
    "王李张刘陈杨黄赵吴周徐孙马朱胡郭何林罗郑梁谢宋唐许韩冯邓曹彭曾肖田董袁潘蒋蔡余杜叶程苏魏吕丁沈姚卢姜崔钟谭陆汪范金"
)
CHINESE_NAME = re.compile(
    rf"^(?:[小老阿][{SURNAMES}明红华强伟丽芳]|[{SURNAMES}](?:总|经理|老师|医生|教授|工|[三四五]))"
)
# What happened once does not stop it happening again on another day.
EVENT = _either(
    r"(?:visit|attend|watch|walk|play|order|call|travell?|stay|finish|complet|hik|cook|receiv|deploy|review)ed went "
    r"ran "
    r"spent bought paid(?!_(?:on|by|every)) ate drank saw met took(?!_over) had flew sent wrote slept swam won "
    r"yesterday ago",
    r"[去买吃花跑看喝做见加写读睡][了过] 昨[天晚] [去前]年 上个?[周月]",
)
OCCASION = _either(r"ha(?:s|ve)_an? available free busy open_on", "有空 没空 有课 有一?[个场节]")
PERSONAL = re.compile(r"^(?:(?:i|we|(?:the )?user|s?he|likes|loves|owns)\b(?!'s)|(?:我们?|用户|他|她)(?!的))")
ESTIMATE = _either(r"(?:more|less|fewer)_than over at_least about around roughly", "超过 至少 大约 左右 大概 多个")

# Each pattern matches words that mean the negation of the word that it is paired with.
OPPOSITES = [
    (positive, _either(english, chinese))
    for positive, english, chinese in [
        ("like", "dislikes? hates? detests?", "讨厌 厌恶 反感"),
        (
            "enable",
            "disabled? (?:turned|switched)_off off(?=_in|_for|\\.|$) deactivated inactive",
            "关闭 关掉 禁用 停用",
        ),
        ("support", "opposes? against", "反对"),
        ("allow", "forbid(?:den|s) prohibit(?:ed|s) ban(?:ned|s) disallowed", "禁止"),
        ("include", "excludes?", "排除"),
        ("marry", "single unmarried divorced", "单身 离婚"),
        ("require", "optional", "可选 选填 无需 无须"),
        ("pass", "failed", "失败"),
        ("approve", "rejected denied declined", "拒绝 驳回"),
        ("open", "closed", "关门"),
        ("online", "offline", "离线"),
        ("public", "private", "私有"),
        ("charge", "free_of_charge", "免费"),
        ("able", "unable", "没法"),
        ("date", "broke_up broken_up split_up", "分手"),
        ("profit", "unprofitable loss-making", "亏损 亏钱"),
        ("valid", "invalid expired", "无效 失效 过期"),
        ("awake", "asleep", "睡着"),
        ("employ", "unemployed retired", "失业 退休 离职 辞职"),
    ]
]
# Each pattern matches words that mean the same as the word that it is paired with.
SYNONYMS = [
    (positive, _either(english, chinese))
    for positive, english, chinese in [
        ("like", "likes? loves? enjoys?", "喜欢 喜爱 爱(?![人好])"),
        ("enable", "enabled? (?:turned|switched)_on on(?=_in|_for|\\.|$) activated active", "开启 打开 启用"),
        ("support", "supports?", "支持 赞成 同意"),
        ("allow", "allowed permitted", "允许"),
        ("marry", "married", "结婚 (?<=[已未])婚"),
        ("require", "required mandatory", "需要 必须 必填"),
        ("pass", "passed succeeded", "通过 成功"),
        ("approve", "approved accepted", "批准"),
        ("charge", "charged", "收费"),
        ("date", "dating", "谈?恋爱"),
        ("profit", "profitable", "盈利 赚钱"),
        ("valid", "valid", "有效(?!期)"),
        ("employ", "employed", "在职"),
    ]
]

# A subject with one of these can have one value only.
SINGLE = _either(
    r"favou?rite preferred default primary main only native [a-z]*name title role job occupation profession "
    r"employer address city country hometown location venue timezone zone status state stage owner lead leader manager "
    r"boss supervisor advis[eo]r ceo cto head landlord doctor dentist wife husband spouse mother father colou?r type "
    r"language database framework provider vendor host editor priority major plan theme destination assignee "
    r"nationality browser system password",
    r"最[喜爱常] 默认 首选 主[要力] 唯一 母语 名字 姓名 名称 昵称 标题 职[位业务称] 工作 地[址点] 住址 城市 老家 "
    r"家乡 场地 时区 状态 "
    r"阶段 负责人 经理 主[管任] [组班店队]长 领导 上司 老板 导师 房东 [甲乙]方 供应商 颜色 血型 星座 型号 语言 "
    r"数据库 框架 编辑器 "
    r"优先级 专业 目的地 国籍 系统 品牌 方式 密码 用户名 [大小]名 代号 对接人 联系人",
)
# Relations that have one object at a time, such as where someone lives, each with the verbs that express it.
RELATIONS = [
    (name, _either(english, chinese))
    for name, english, chinese in [
        (
            "home",
            r"(?:lives?|living|resides?|based)_(?:in|at) (?:moved|relocated)_to",
            "居?住在 定居[在于]? 搬[到去]了?",
        ),
        ("birth", r"born_in (?:is|am|comes?)_from", "出生[在于] 来自"),
        (
            "employer",
            r"(?:works?|working)_(?:at|for) employed_(?:at|by)",
            r"[就任]职于 跳槽[到去]了? 在(?=\w{2,12}(?:工作|上班))",
        ),
        ("job", r"(?:works?|working)_as", "担任"),
        ("name", r"named called goes_by", "名叫 改名[为叫成] 叫做?"),
        ("spouse", r"(?:married|engaged)_to", "嫁给"),
        ("owner", r"assigned_to (?:owned|led|managed|run)_by reports?_to", r"[分指]派给 分配给 由(?=\w{2,6}负责)"),
        (
            "place",
            r"(?:hosted|located|held|deployed)_(?:in|on|at) runs_on takes_place_(?:in|at)",
            r"位于 部署在 在(?=\w{2,12}(?:举[行办]|召开))",
        ),
        ("language", r"written_in", r"用(?=[\w+#]{1,12}编?写)"),
    ]
]
# A rival may say the same relation in other words, and is searched for by these too.
RELATION_TERMS = {"home": ["live", "move", "reloc", "住在", "搬到"], "employer": ["work", "employ", "工作", "跳槽"]}
# "The launch is in Berlin", "We use Redis as the main cache" and "tea over coffee".
PLACED = re.compile(r"(?:the|our) (?P<subject>.+?) (?:is|are|will be) (?:now )?in (?P<object>.+)")
USED_AS = re.compile(r".*?(?:\buses?\b|使?用)(?P<object>.+?)(?:\b(?:as|for)\b|作为|当作?)(?P<subject>.+)")
PREFERRED = re.compile(r".*?\bprefers?\b(?P<object>.+?)\b(?:over|to|rather than)\b(?P<subject>.+)")
UNDONE = re.compile(r"\bun(?!ited|der)(?=[a-z]{3,}(?:ed|ble)\b|paid|happy|willing)")
COPULA = re.compile(r"\b(?:is|are|am|will be|becomes?)\b|: |是|(?<![因认以作行成])为|改成|换成")
# Words of one class exclude each other, whatever the subject.
CLASSES = {
    "colour": _either(
        "red blue green black white yellow purple pink orange gr[ae]y silver brown", "[红蓝绿黑白黄紫粉灰橙银棕]色"
    ),
    "diet": _either("vegan vegetarian pescatarian omnivore", "素食者"),
    "handedness": _either("(?:left|right)-handed", "[左右]撇子"),
    "presence": _either("remote(?:ly)? on-?site hybrid in_person", "线上 线下"),
    "frequency": _either("daily weekly monthly quarterly yearly annually", "每[天周月年]"),
    "theme": _either("(?:dark|light)(?=_(?:mode|theme))", "[深浅]色"),
    "workload": _either("(?:full|part)[-_]time", "[全兼]职"),
    "season": _either("spring summer autumn winter", "[春夏秋冬][天季]"),
}
